//! The moments at which a sync can be held.

pub use chainsink_testkit::gate::Gate;
use chainsink_testkit::gate::Trap;

#[derive(Clone, Copy)]
pub enum Moment {
    /// While the batch with the block at this height is copied.
    Copying(u64),
    /// While that batch commits.
    Committing(u64),
    /// While a row that meets the condition is copied.
    CopyingRow { table: &'static str, condition: &'static str },
    /// While a table that exists gets a row for this transaction or a later one.
    Writing { table: &'static str, tx_id: u64 },
    /// After a command on an object in `public`, and before its commit.
    Defining { command: &'static str, object: &'static str },
}

impl From<Moment> for Trap {
    fn from(moment: Moment) -> Self {
        let on_row = |table: &'static str, condition: &str, when: &str| {
            let trigger = format!(
                "CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON public.{table} {when} FOR EACH ROW
                 WHEN ({condition}) EXECUTE FUNCTION gate.on_row()"
            );
            ("CREATE TABLE", table, trigger)
        };
        let on_block = |height: u64, when| on_row("block", &format!("NEW.block_no = {height}"), when);
        let (command, object, action) = match moment {
            Moment::Copying(height) => on_block(height, ""),
            Moment::Committing(height) => on_block(height, "INITIALLY DEFERRED"),
            Moment::CopyingRow { table, condition } => on_row(table, condition, ""),
            Moment::Writing { table, tx_id } => {
                let trigger = format!(
                    "CREATE TRIGGER gate AFTER INSERT ON public.{table} FOR EACH ROW
                     WHEN (NEW.tx_id >= {tx_id}) EXECUTE FUNCTION gate.on_row()"
                );
                ("CREATE TABLE", table, trigger)
            }
            Moment::Defining { command, object } => (command, object, "PERFORM gate.wait()".to_owned()),
        };
        let is_defined = format!(
            "EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = 'public.{object}')"
        );
        Self {
            event: format!("ddl_command_end WHEN TAG IN ('{command}')"),
            action: format!("IF {is_defined} THEN {action}; END IF;"),
            at_once: match moment {
                Moment::Defining { .. } => String::new(),
                _ => format!("IF to_regclass('block') IS NOT NULL THEN {action}; END IF;"),
            },
        }
    }
}
