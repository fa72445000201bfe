//! The moments at which a seeding can be held.

pub use chainsink_testkit::gate::Gate;
use chainsink_testkit::gate::Trap;

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    /// While the batch with this row commits: a staged table, and a condition on `NEW`.
    Committing(&'static str, &'static str),
    /// Before a definition in a query that matches this regular expression, once this table is there.
    Defining(&'static str, &'static str),
}

impl From<Moment> for Trap {
    fn from(moment: Moment) -> Self {
        let (event, action) = match moment {
            Moment::Committing(table, condition) => (
                "ddl_command_end WHEN TAG IN ('CREATE TABLE')",
                format!(
                    "IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = '{table}') THEN
                         CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON {table} INITIALLY DEFERRED FOR EACH ROW
                         WHEN ({condition}) EXECUTE FUNCTION gate.on_row();
                     END IF;"
                ),
            ),
            Moment::Defining(query, table) => (
                "ddl_command_start",
                format!(
                    "IF current_setting('application_name') = 'chainsink' AND current_query() ~ '{query}'
                        AND to_regclass('{table}') IS NOT NULL THEN PERFORM gate.wait(); END IF;"
                ),
            ),
        };
        Self { event: event.to_owned(), action, at_once: String::new() }
    }
}
