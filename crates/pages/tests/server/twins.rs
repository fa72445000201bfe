//! Two tables of one definition: `ours` gets files that this crate wrote, and `theirs` is loaded by the server.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use anyhow::Result;
use chainsink_engine::Stop;
use chainsink_engine::schema::{Index, IndexKey, IndexKind};
use chainsink_pages::{
    Attribute, Compression, Folder, FolderOptions, FormedRows, IndexLayout, Kind, Relation, Source,
    TableLayout, TableWriter, ToastOids,
};
use chainsink_testkit::postgres::TestDatabase;
use chainsink_testkit::postgres::checks::assert_sound;
use tempfile::TempDir;

/// Values in binary `COPY` format.
pub type Row = Vec<Option<Vec<u8>>>;

pub const LABELS: [&str; 3] = ["red", "green", "blue"];
/// After each such batch the writer is serialised and read back, as it is when a load is killed.
const ROWS_IN_A_BATCH: usize = 7_000;

pub struct Twins {
    pub database: TestDatabase,
    layout: TableLayout,
    folder: TempDir,
}

impl Twins {
    /// Each column is a name, and a type that may end with `NOT NULL`.
    pub fn new(columns: &[(&'static str, &str)]) -> Self {
        let database = TestDatabase::new();
        let definition = Vec::from_iter(columns.iter().map(|(name, sql)| format!("{name} {sql}"))).join(", ");
        let oids = database.query(&format!(
            "CREATE TYPE colour AS ENUM ('{}'); CREATE TABLE ours ({definition}); CREATE TABLE theirs ({definition});
             SELECT oid FROM pg_enum ORDER BY enumsortorder;
             SELECT unnest(ARRAY[indrelid, indexrelid]) FROM pg_index, pg_class c
             WHERE indrelid = reltoastrelid AND c.relname = 'ours'",
            LABELS.join("', '")
        ));
        let oids: Vec<u32> = oids.lines().map(|oid| oid.parse().unwrap()).collect();
        let (labels, toast) = oids.split_at(LABELS.len());
        let attribute = |(field, &(name, sql)): (usize, &(&'static str, &str))| Attribute {
            name,
            kind: kind_of(sql.trim_end_matches(" NOT NULL"), labels),
            is_nullable: !sql.ends_with("NOT NULL"),
            source: Source::Field(field),
        };
        let layout = TableLayout {
            name: "ours",
            fields: columns.iter().map(|(name, _)| *name).collect(),
            generated: Vec::new(),
            attributes: columns.iter().enumerate().map(attribute).collect(),
            fill_factor: 100,
            toast: toast.first_chunk().map(|&[table, index]| ToastOids { table, index }),
            compression: Compression::named(&database.query("SHOW default_toast_compression")),
            indexes: Vec::new(),
        };
        Self { database, layout, folder: TempDir::new().unwrap() }
    }

    pub fn index(mut self, kind: IndexKind, keys: &'static [IndexKey]) -> Self {
        let name = format!("index_{}", self.layout.indexes.len());
        let columns = Vec::from_iter(keys.iter().map(IndexKey::to_string)).join(", ");
        let on = format!("INDEX {name} ON ours");
        self.database.query(&match kind {
            IndexKind::Unique => format!("CREATE UNIQUE {on} ({columns})"),
            IndexKind::Tree => format!("CREATE {on} ({columns})"),
            IndexKind::Sparse => format!("CREATE {on} ({columns}) WHERE {} IS NOT NULL", keys[0]),
            IndexKind::Equality => format!("CREATE {on} USING spgist ({columns})"),
            other => panic!("no test needs an index of the kind {other:?}"),
        });
        let index = Index { name: name.into(), kind, keys, comment: None };
        self.layout.indexes.push(IndexLayout::new(index, &self.layout.attributes).unwrap());
        self
    }

    /// Fills both tables, and asserts that they agree.
    #[track_caller]
    pub fn fill(&self, rows: &[Row]) {
        self.copy_into("theirs", rows).unwrap();
        self.write(rows).unwrap().iter().for_each(|(name, relation)| self.attach(name, relation));
        self.assert_agree();
    }

    #[track_caller]
    pub fn assert_agree(&self) {
        let differences = self.database.query(
            "SELECT left(line, 300) FROM (
                 (SELECT ours::text AS line FROM ours EXCEPT ALL SELECT theirs::text FROM theirs)
                 UNION ALL (SELECT theirs::text FROM theirs EXCEPT ALL SELECT ours::text FROM ours)
             ) AS differences LIMIT 3",
        );
        assert_eq!(differences, "");
        assert_sound(self.database.server(), self.database.name());
    }

    /// The rows are frozen too. Otherwise `pg_check_visible` blames even the server's own table, whenever another test
    /// has a transaction open in another database.
    pub fn delete_and_vacuum(&self, table: &str, condition: &str) {
        self.database.query(&format!("DELETE FROM {table} WHERE {condition}; VACUUM (FREEZE) {table}"));
    }

    pub fn copy_into(&self, table: &str, rows: &[Row]) -> Result<String> {
        let file = self.folder.path().join("rows.copy");
        fs::write(&file, [&b"PGCOPY\n\xff\r\n\0"[..], &[0; 8], &encode(rows), &[0xff; 2]].concat())?;
        self.database.try_query(&format!("\\copy {table} FROM '{}' (FORMAT binary)", file.display()))
    }

    /// Returns the name of each relation that has files.
    pub fn write(&self, rows: &[Row]) -> Result<Vec<(String, Relation)>> {
        let (layout, has_checksums) = (&self.layout, self.database.query("SHOW data_checksums") == "on");
        let options = FolderOptions { has_checksums, buffer_bytes: 64 << 10 };
        let (folder, mut writer) =
            (Folder::open(self.folder.path().into(), options), TableWriter::new("t", layout));
        for (ordinal, batch) in rows.chunks(ROWS_IN_A_BATCH).enumerate() {
            if ordinal > 0 {
                for (index, layout) in writer.indexes.iter_mut().zip(&layout.indexes) {
                    index.spill(layout, &folder)?;
                }
                writer = postcard::from_bytes(&postcard::to_stdvec(&writer)?)?;
            }
            writer.append(layout, FormedRows::new(layout, &encode(batch))?, &folder)?;
        }
        let (heap, toast, indexes) = writer.finish(&folder)?;
        let toast_names =
            layout.toast.iter().flat_map(|oids| [oids.table, oids.index].map(|oid| oid.to_string()));
        let mut relations = vec![("ours".to_owned(), heap)];
        relations.extend(toast_names.zip(toast.into_iter().flatten()));
        for (index, layout) in indexes.into_iter().zip(&layout.indexes) {
            let written = index.finish(layout, &folder, &Stop::new())?;
            relations.extend(written.map(|relation| (layout.index.name.to_string(), relation)));
        }
        folder.sync()?;
        Ok(relations)
    }

    fn attach(&self, name: &str, relation: &Relation) {
        let path = self.database.query(&format!(
            "UPDATE pg_class SET relfilenode = oid::int8 + 1000000000 WHERE oid = '{name}'::regclass;
             SELECT pg_relation_filepath('{name}')"
        ));
        let cluster = self.database.server().cluster_dir();
        let owner = fs::metadata(cluster).unwrap();
        for (file, suffix) in &relation.files {
            let target = cluster.join(format!("{path}{suffix}"));
            fs::copy(self.folder.path().join(file), &target).unwrap();
            chown(&target, Some(owner.uid()), Some(owner.gid())).unwrap();
        }
    }
}

fn kind_of(sql: &str, label_oids: &[u32]) -> Kind {
    match sql {
        "bool" => Kind::Bool,
        "smallint" => Kind::Integer(2),
        "integer" => Kind::Integer(4),
        "bigint" => Kind::Integer(8),
        "float8" => Kind::Double,
        "timestamp" => Kind::Timestamp,
        "numeric(20,0)" => Kind::Numeric { precision: 20, scale: 0 },
        "numeric(400,100)" => Kind::Numeric { precision: 400, scale: 100 },
        "text" => Kind::Text,
        "bytea" => Kind::Bytea,
        "bytea[]" => Kind::ByteaArray,
        "jsonb" => Kind::Jsonb,
        "colour" => {
            Kind::Enum(LABELS.map(str::to_owned).into_iter().zip(label_oids.iter().copied()).collect())
        }
        other => panic!("no test needs the type {other}"),
    }
}

/// A length, or -1 for NULL, and then the bytes. Rows and arrays both hold their values so.
pub fn encode_value(value: &Option<Vec<u8>>) -> Vec<u8> {
    let length = value.as_ref().map_or(-1, |bytes| bytes.len() as i32);
    [&length.to_be_bytes(), value.as_deref().unwrap_or_default()].concat()
}

fn encode(rows: &[Row]) -> Vec<u8> {
    let mut out = Vec::new();
    for row in rows {
        out.extend((row.len() as i16).to_be_bytes());
        row.iter().for_each(|value| out.extend(encode_value(value)));
    }
    out
}
