//! A psql that stays connected, since starting one for each look would take a core.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use chainsink_server::PrivateServer;

const END: &str = "end of answer";

pub struct Session {
    program: PathBuf,
    url: String,
    psql: Option<Child>,
}

impl Session {
    pub fn new(server: &PrivateServer, database: &str) -> Self {
        let url = format!("{}&application_name=test", server.url(database));
        Self { program: server.installation().program("psql"), url, psql: None }
    }

    /// Makes a query fail that waits long for a lock.
    pub fn with_lock_timeout(mut self) -> Self {
        self.url += "&options=-clock_timeout%3D2s";
        self
    }

    /// The rows as `psql -At` prints them, or the error. After an error the next call connects again.
    pub fn try_query(&mut self, sql: &str) -> Result<String, String> {
        let psql = self.psql.get_or_insert_with(|| {
            let mut psql = Command::new(&self.program);
            psql.args(["-XAtq", "--set=ON_ERROR_STOP=1", &self.url]);
            // Nobody reads psql's errors until it has ended, so notices would fill the pipe.
            psql.arg("--command=SET client_min_messages = error").arg("--file=-");
            psql.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
        });
        // If psql has gone, its output ends too.
        let _ = psql.stdin.as_mut().unwrap().write_all(format!("{sql};\n\\echo {END}\n").as_bytes());
        let mut rows = Vec::new();
        for line in BufReader::new(psql.stdout.as_mut().unwrap()).lines().map(Result::unwrap) {
            if line == END {
                return Ok(rows.join("\n"));
            }
            rows.push(line);
        }
        let ended = self.psql.take().unwrap().wait_with_output().unwrap();
        Err(String::from_utf8_lossy(&ended.stderr).into_owned())
    }

    #[track_caller]
    pub fn query(&mut self, sql: &str) -> String {
        self.try_query(sql).expect(sql)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.psql.take().map(|mut psql| psql.wait());
    }
}
