//! The macros with which a chain declares its tables and types.

/// Declares a table, and a struct for its rows. Doc comments become the schema reference, and `=>` names
/// the table whose ids a column holds.
///
/// After the group come these options, in this order. Most tables need none of them.
///
/// | Option | Sets |
/// |---|---|
/// | `ids Own` | [`Table::ids`](crate::schema::Table::ids) |
/// | `role Internal` | [`Table::role`](crate::schema::Table::role) |
/// | `undo "height > {height}"` | [`Table::undo`](crate::schema::Table::undo) |
/// | `last address_id` | [`Table::last_column`](crate::schema::Table::last_column) |
///
/// ```
/// use chainsink_engine::schema::{Group, Id, Numeric64, Row};
///
/// static PAYMENTS: Group = Group { name: "payments", about: "Who paid what.", by_default: true, growth: 0.1 };
///
/// chainsink_engine::table! {
///     /// An amount paid by a transaction.
///     Payment = payment in PAYMENTS {
///         tx_id: Id => tx,
///         /// In the smallest unit.
///         amount: Option<Numeric64>,
///     }
///     indexes { payment_tx_id: Tree(tx_id) }
/// }
///
/// let names: Vec<_> = Payment::table().all_columns().map(|column| column.name).collect();
/// assert_eq!(names, ["id", "tx_id", "amount"]);
/// ```
#[macro_export]
macro_rules! table {
    (
        $(#[doc = $about:literal])*
        $row:ident = $name:ident in $group:ident $(, ids $ids:ident $(($ids_of:ident))?)? $(, role $role:ident)?
        $(, undo $undo:tt)? $(, last $last:ident)? {
            $($(#[doc = $column_about:literal])* $column:ident: $type:ty $(=> $target:ident)?,)*
        }
        $(marks { $($(#[doc = $mark_about:literal])* $mark:ident $(: $mark_type:ty)? $(=> $mark_target:ident)?,)* })?
        $(generated { $($(#[doc = $generated_about:literal])* $generated:ident: $generated_type:ty = $sql:literal $(=> $compute:expr)?,)* })?
        $(indexes { $($index:ident: $kind:ident($($key:tt),+) $(comment $comment:expr)?),* $(,)? })?
    ) => {
        $(#[doc = $about])*
        pub struct $row<'a> {
            $($(#[doc = $column_about])* pub $column: <$type as $crate::schema::ColumnType>::Value<'a>,)*
        }

        impl $crate::schema::Row for $row<'_> {
            #[inline]
            fn table() -> &'static $crate::schema::Table {
                use $crate::schema::{Column, Ids, Role, Table};
                static TABLE: Table = Table {
                    name: stringify!($name),
                    about: concat!($($about),*).trim_ascii(),
                    group: &$group,
                    ids: $crate::table!(@or $(Ids::$ids $((stringify!($ids_of)))?,)? Ids::Counted),
                    role: $crate::table!(@or $(Role::$role,)? Role::Public),
                    undo: $crate::table!(@or $(Some($undo),)? None),
                    last_column: $crate::table!(@or $(Some(stringify!($last)),)? None),
                    columns: &[$(Column {
                        references: $crate::table!(@or $(Some(stringify!($target)),)? None),
                        ..Column::new::<$type>(stringify!($column), concat!($($column_about),*))
                    }),*],
                    marks: &[$($(Column {
                        references: $crate::table!(@or $(Some(stringify!($mark_target)),)? None),
                        ..Column::new::<Option<$crate::table!(@type $($mark_type,)? $crate::schema::Id)>>(stringify!($mark), concat!($($mark_about),*))
                    }),*)?],
                    generated: &[$($(Column {
                        generated: Some($crate::schema::Generated { sql: $sql, compute: $crate::table!(@or $(Some($compute),)? None) }),
                        ..Column::new::<$generated_type>(stringify!($generated), concat!($($generated_about),*))
                    }),*)?],
                    indexes: &[$($($crate::schema::Index {
                        name: ::std::borrow::Cow::Borrowed(stringify!($index)),
                        kind: $crate::schema::IndexKind::$kind,
                        keys: &[$($crate::table!(@key $key)),+],
                        comment: $crate::table!(@or $(Some($comment),)? None),
                    }),*)?],
                };
                &TABLE
            }

            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                $(<$type as $crate::schema::ColumnType>::encode(&self.$column, out);)*
            }
        }
    };
    (@key $column:ident) => { $crate::schema::IndexKey::Column($crate::schema::plain_name(stringify!($column))) };
    (@key (($column:ident >> $bits:literal)::integer)) => {
        $crate::schema::IndexKey::HighBits { column: stringify!($column), shift: $bits }
    };
    (@key (($column:ident & $bits:literal)::integer)) => {
        $crate::schema::IndexKey::LowBits { column: stringify!($column), mask: $bits }
    };
    (@key ($($sql:tt)+)) => { $crate::schema::IndexKey::Sql(stringify!($($sql)+)) };
    (@type $type:ty $(, $default:ty)?) => { $type };
    (@or $value:expr $(, $default:expr)?) => { $value };
}

/// Declares SQL domains: other names for column types.
#[macro_export]
macro_rules! domains {
    ($($(#[$doc:meta])* $name:ident = $sql:ident($base:ty);)*) => {$(
        $(#[$doc])*
        pub enum $name {}

        impl $crate::schema::ColumnType for $name {
            type Value<'a> = <$base as $crate::schema::ColumnType>::Value<'a>;
            const SQL: $crate::schema::SqlType = $crate::schema::SqlType::Domain {
                name: stringify!($sql),
                base: &<$base as $crate::schema::ColumnType>::SQL,
            };

            #[inline]
            fn encode(value: &Self::Value<'_>, out: &mut Vec<u8>) {
                <$base as $crate::schema::ColumnType>::encode(value, out)
            }

            #[inline]
            fn fits(value: &Self::Value<'_>) -> bool {
                <$base as $crate::schema::ColumnType>::fits(value)
            }
        }
    )*};
}

/// Declares SQL enums, each with a Rust enum for its values.
#[macro_export]
macro_rules! enums {
    ($($(#[$doc:meta])* $name:ident = $sql:ident { $($variant:ident = $label:literal),+ $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name {
            $($variant),+
        }

        impl $name {
            pub fn label(self) -> &'static str {
                match self {
                    $(Self::$variant => $label),+
                }
            }
        }

        impl $crate::schema::ColumnType for $name {
            type Value<'a> = Self;
            const SQL: $crate::schema::SqlType = $crate::schema::SqlType::Enum {
                name: stringify!($sql),
                labels: &[$($label),+],
            };

            fn encode(value: &Self, out: &mut Vec<u8>) {
                $crate::schema::encode_field(&[value.label().as_bytes()], out)
            }
        }
    )*};
}
