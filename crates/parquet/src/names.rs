//! What files are called. A name ends with the data set's random id and the run's number, so no run
//! overwrites another's file, and none is taken for ours that is not.

pub const OWN_FOLDER: &str = "_chainsink";
pub const MANIFEST: &str = "_chainsink/manifest.json";
/// The partition of a snapshot's rows.
pub const BEFORE_ALL_BLOCKS: i64 = -1;
const PARTITION: &str = "height_bucket=";

pub fn folder(table: &str, partition: i64) -> String {
    format!("{table}/{PARTITION}{partition}")
}

#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    pub data_set: &'a str,
    pub run: u64,
    /// Counts a run's publications.
    pub serial: u64,
}

impl Stamp<'_> {
    pub fn table_file(self, table: &str, partition: i64, first: u64, last: u64) -> String {
        let Self { data_set, run, serial } = self;
        format!("{}/{first:010}-{last:010}-{data_set}-{run}-{serial:06}.parquet", folder(table, partition))
    }

    pub fn checkpoint(self) -> String {
        format!("{OWN_FOLDER}/checkpoint-{}-{}-{:06}.zst", self.data_set, self.run, self.serial)
    }
}

/// The run that wrote a file, if the path is exactly one that this data set would give.
pub fn run_of(path: &str, data_set: &str) -> Option<u64> {
    let (start, end) = path.rsplit_once(&format!("-{data_set}-"))?;
    let (run, serial) = end.split_once('.')?.0.split_once('-')?;
    let stamp = Stamp { data_set, run: run.parse().ok()?, serial: serial.parse().ok()? };
    let as_table_file = || {
        let (table, rest) =
            start.split_once(&format!("/{PARTITION}")).filter(|(table, _)| !table.contains('/'))?;
        let (partition, heights) = rest.split_once('/')?;
        let (first, last) = heights.split_once('-')?;
        Some(stamp.table_file(table, partition.parse().ok()?, first.parse().ok()?, last.parse().ok()?))
    };
    (path == stamp.checkpoint() || as_table_file().is_some_and(|ours| ours == path)).then_some(stamp.run)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_we_would_give_is_ours() {
        let stamp = Stamp { data_set: "0a1b", run: 3, serial: 7 };
        let file = stamp.table_file("tx", BEFORE_ALL_BLOCKS, 5, 9);
        assert_eq!([&file, &stamp.checkpoint()].map(|path| run_of(path, "0a1b")), [Some(3); 2]);
        assert_eq!(run_of(&file, "ffff"), None);
        for other in
            [format!("{file}.bak"), file.replace("tx/", "tx/old/"), file.replace("/000", "/copy-000")]
        {
            assert_eq!(run_of(&other, "0a1b"), None, "{other}");
        }
    }
}
