//! What to tell the user about a server before a long load.

use anyhow::Result;
use bytesize::{GIB, MIB};

use crate::connection::{Connection, args};

/// Below these a load is clearly slower.
const ADVISED: [(&str, u64); 4] = [
    ("shared_buffers", 512 * MIB),
    ("maintenance_work_mem", 256 * MIB),
    ("max_wal_size", 4 * GIB),
    ("wal_buffers", 16 * MIB),
];

/// Names the settings that would slow a load, if any.
pub fn slow_settings(connection: &mut Connection) -> Result<Option<String>> {
    let mut slow = Vec::new();
    for (name, advised) in ADVISED {
        let (shown, bytes): (String, i64) = connection
            .one("SELECT shown, pg_size_bytes(shown) FROM current_setting($1) AS shown", args![name])?;
        if (bytes as u64) < advised {
            slow.push(format!("{name} is {shown} (advised: {}MB or more)", advised / MIB));
        }
    }
    Ok((!slow.is_empty()).then(|| slow.join(", ")))
}
