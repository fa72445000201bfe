//! Work that several threads share.

use anyhow::Result;

use crate::support::error::Stop;

/// Runs `work` on so many threads at once. Returns what each gave, or the first error.
pub fn on_threads<T: Send>(threads: usize, work: impl Fn() -> Result<T> + Sync) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(&work)).collect();
        let joined = workers.into_iter().map(|worker| worker.join());
        joined.map(|joined| joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

/// Runs `side` on a thread of its own, and stops it when `main` ends.
pub fn beside<T>(stop: &Stop, side: impl FnOnce(&Stop) + Send, main: impl FnOnce() -> T) -> T {
    let stop = stop.child_token();
    std::thread::scope(|scope| {
        let _stop_on_leaving = stop.clone().drop_guard();
        scope.spawn(|| side(&stop));
        main()
    })
}
