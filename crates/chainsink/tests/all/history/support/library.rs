//! A sync through the libraries, for what the command line cannot ask for.

use std::path::Path;

use chainsink_engine::{Budget, Chain, History, IndexPolicy, Progress, Sources, Stop, Syncer, describe};
use chainsink_postgres::{Database, Settings, Target};
use chainsink_testkit::postgres::TestDatabase;

pub fn budget(spill_folder: &Path) -> Budget {
    Budget::new(256 << 20, 2, 2, spill_folder.to_owned()).unwrap()
}

#[track_caller]
pub fn sync(
    chain: &impl Chain,
    history: &dyn History,
    database: &TestDatabase,
    budget: &Budget,
    stop_at_height: Option<u64>,
) {
    let (stop, progress) = (&Stop::new(), &Progress::default());
    let target = &Target::from_url(&database.url()).unwrap();
    let settings = Settings { target, connections: budget.writers };
    let sink = &Database::open(&settings, chain.schema(), chain.identity(), stop).unwrap();
    let sources = Sources { history: Some(history), nodes: None, index_policy: IndexPolicy::default() };
    if let Err(error) = (Syncer { chain, sink, budget, progress, stop, stop_at_height }).sync_history(sources)
    {
        panic!("{}", describe(&error));
    }
}
