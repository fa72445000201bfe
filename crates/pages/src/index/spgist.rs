//! Writes an SP-GiST radix tree on text, from keys in order (`spgist_private.h`, `spgtextproc.c`).
//!
//! An inner tuple holds a prefix that all its keys share, and a node for each byte that follows. A node leads to another
//! inner tuple, or to a list of leaves in one page, which hold the rest of each key.
//!
//! A subtree is written once its parent is known, since only then is it known how much of its keys the path gives. So
//! only the branches on the way to the last key are in memory. If the keys "ab" and "ac" are followed by "b", the branch
//! after "a" is closed, and becomes a child of the root.

use anyhow::Result;

use crate::files::folder::Folder;
use crate::files::relation::{Fork, Relation};
use crate::index::shared_bytes;
use crate::page::{LINE_POINTER_BYTES, PAGE_BYTES, Page, Tid, aligned, put_u16, put_u32};
use crate::value::{Datum, pad_to};

const SPECIAL_BYTES: usize = 8;
const IS_METAPAGE: u16 = 1;
const IS_LEAF: u16 = 4;
const STORES_NULLS: u16 = 8;
const PAGE_ID: u16 = 0xff82;

const METAPAGE_BLOCK: u32 = 0;
const ROOT_BLOCK: u32 = 1;
const NULL_ROOT_BLOCK: u32 = 2;

const LEAF_HEADER_BYTES: usize = 16;
const INNER_HEADER_BYTES: usize = 8;
const NODE_BYTES: usize = 16;
const LONGEST_PREFIX: usize = 3964;
/// The label of the node for keys that end with the prefix.
const END_OF_KEY: i16 = -1;

/// A list must lie in one page, and short lists fill pages better.
const LONGEST_LIST: usize = PAGE_BYTES / 4;
/// How many nodes an inner tuple has if all its rows are of one key.
const FAN_OUT_OF_EQUAL_KEYS: usize = 64;
/// It is left free for the nodes that later keys add.
const SPARE_IN_AN_INNER_PAGE: usize = PAGE_BYTES / 5;

fn leaf_bytes(text: &[u8]) -> usize {
    aligned(Datum::Varlena(text).end_after(LEAF_HEADER_BYTES)) + LINE_POINTER_BYTES
}

/// A part of the tree that is complete, but for where it will hang.
enum Subtree {
    /// Keys and their rows, which fit in one list even with their whole text.
    Leaves { rows: Vec<(Vec<u8>, Vec<Tid>)>, bytes: usize },
    /// An inner tuple whose children are written. All its keys start with `path`.
    Inner { path: Vec<u8>, nodes: Vec<(i16, Tid)> },
}

impl Subtree {
    /// The start that all its keys share.
    fn path(&self, bytes: usize) -> &[u8] {
        let key = match self {
            Self::Leaves { rows, .. } => &rows[0].0,
            Self::Inner { path, .. } => path,
        };
        &key[..bytes.min(key.len())]
    }
}

/// A place where keys part, after so many bytes.
struct Branch {
    depth: usize,
    children: Vec<Subtree>,
}

pub struct SpGist<'a> {
    pages: Pages<'a>,
    /// The branches on the way to `key`, from the root.
    open: Vec<Branch>,
    /// The last key, those of its rows that wait, and the lists that hold the others.
    key: Vec<u8>,
    tids: Vec<Tid>,
    lists: Vec<Tid>,
    rows: u64,
}

impl<'a> SpGist<'a> {
    pub fn new(name: String, folder: &'a Folder) -> Result<Self> {
        let (pages, open) = (Pages::new(name, folder)?, vec![Branch { depth: 0, children: Vec::new() }]);
        Ok(Self { pages, open, key: Vec::new(), tids: Vec::new(), lists: Vec::new(), rows: 0 })
    }

    /// Keys must come in order. The rows of one key may take several calls.
    pub fn add(&mut self, key: &[u8], tids: &[Tid]) -> Result<()> {
        if key != self.key {
            if self.rows > 0 {
                self.close_down_to(shared_bytes(key, &self.key))?;
            }
            self.key = key.to_vec();
        }
        for &tid in tids {
            if (self.tids.len() + 1) * leaf_bytes(&[]) > LONGEST_LIST {
                self.write_waiting_rows()?;
            }
            self.tids.push(tid);
        }
        self.rows += tids.len() as u64;
        Ok(())
    }

    fn write_waiting_rows(&mut self) -> Result<()> {
        let list = self.pages.write_list(self.tids.drain(..).map(|tid| (&[][..], tid)))?;
        self.lists.push(list);
        Ok(())
    }

    /// All the rows of the last key.
    fn end_key(&mut self) -> Result<Subtree> {
        let (key, bytes) = (self.key.clone(), self.tids.len() * leaf_bytes(&self.key));
        if self.lists.is_empty() && bytes <= LONGEST_LIST {
            return Ok(Subtree::Leaves { rows: vec![(key, std::mem::take(&mut self.tids))], bytes });
        }
        self.write_waiting_rows()?;
        let mut nodes: Vec<_> = self.lists.drain(..).map(|list| (END_OF_KEY, list)).collect();
        while nodes.len() > FAN_OUT_OF_EQUAL_KEYS {
            let tuples = nodes.chunks(FAN_OUT_OF_EQUAL_KEYS).map(|nodes| self.pages.write_inner(&[], nodes));
            nodes = tuples.map(|tuple| Ok((END_OF_KEY, tuple?))).collect::<Result<_>>()?;
        }
        Ok(Subtree::Inner { path: key, nodes })
    }

    /// Ends the last key, and every branch that lies deeper than the next key shares with it.
    fn close_down_to(&mut self, depth: usize) -> Result<()> {
        let mut subtree = self.end_key()?;
        while let Some(mut branch) = self.open.pop_if(|branch| branch.depth > depth) {
            branch.children.push(subtree);
            subtree = self.close(branch)?;
        }
        match self.open.last_mut() {
            Some(branch) if branch.depth == depth => branch.children.push(subtree),
            _ => self.open.push(Branch { depth, children: vec![subtree] }),
        }
        Ok(())
    }

    fn close(&mut self, branch: Branch) -> Result<Subtree> {
        let bytes = branch.children.iter().map(|child| match child {
            Subtree::Leaves { bytes, .. } => Some(*bytes),
            Subtree::Inner { .. } => None,
        });
        if let Some(bytes @ ..=LONGEST_LIST) = bytes.sum() {
            let rows = branch.children.into_iter().flat_map(|child| match child {
                Subtree::Leaves { rows, .. } => rows,
                Subtree::Inner { .. } => Vec::new(),
            });
            return Ok(Subtree::Leaves { rows: rows.collect(), bytes });
        }
        let path = branch.children[0].path(branch.depth).to_vec();
        Ok(Subtree::Inner { path, nodes: self.write_children(branch)? })
    }

    fn write_children(&mut self, Branch { depth, children }: Branch) -> Result<Vec<(i16, Tid)>> {
        let write = |child: Subtree| match child.path(depth + 1).get(depth) {
            Some(&label) => Ok((label.into(), self.pages.write_subtree(child, depth + 1)?)),
            None => Ok((END_OF_KEY, self.pages.write_subtree(child, depth)?)),
        };
        children.into_iter().map(write).collect()
    }

    /// There must be a row.
    pub fn finish(mut self) -> Result<Relation> {
        self.close_down_to(0)?;
        let root = self.open.remove(0);
        let nodes = self.write_children(root)?;
        self.pages.finish(&nodes, self.rows)
    }
}

/// A page that takes tuples, and its block.
struct OpenPage {
    page: Page,
    block: u32,
    flags: u16,
}

impl OpenPage {
    fn new(block: u32, flags: u16) -> Self {
        Self { page: Page::new(SPECIAL_BYTES), block, flags }
    }

    fn add(&mut self, tuple: &[u8]) -> Tid {
        self.page.add(tuple.len()).copy_from_slice(tuple);
        Tid::new(self.block, self.page.count())
    }

    fn write(&mut self, fork: &mut Fork, folder: &Folder) -> Result<()> {
        put_u16(self.page.special(), 0, self.flags);
        put_u16(self.page.special(), 6, PAGE_ID);
        fork.write(self.block, self.page.finish(0), folder)
    }

    /// Goes on to a new page, unless so many bytes are free.
    fn make_room(&mut self, bytes: usize, fork: &mut Fork, folder: &Folder) -> Result<()> {
        if self.page.free_bytes() < bytes && self.page.count() > 0 {
            self.write(fork, folder)?;
            self.page.clear();
            self.block = fork.allocate()?;
        }
        Ok(())
    }
}

struct Pages<'a> {
    folder: &'a Folder,
    fork: Fork,
    leaves: OpenPage,
    inner: OpenPage,
    tuple: Vec<u8>,
}

impl<'a> Pages<'a> {
    fn new(name: String, folder: &'a Folder) -> Result<Self> {
        let mut fork = Fork::new(name);
        while fork.allocate()? < NULL_ROOT_BLOCK {}
        let (inner, leaves) = (OpenPage::new(fork.allocate()?, 0), OpenPage::new(fork.allocate()?, IS_LEAF));
        Ok(Self { folder, fork, leaves, inner, tuple: Vec::new() })
    }

    /// Writes a subtree whose keys' first so many bytes are given by the path to it.
    fn write_subtree(&mut self, subtree: Subtree, depth: usize) -> Result<Tid> {
        match subtree {
            Subtree::Leaves { rows, .. } => self.write_list(
                rows.iter().flat_map(|(key, tids)| tids.iter().map(move |&tid| (&key[depth..], tid))),
            ),
            Subtree::Inner { path, nodes } => {
                // A prefix that is too long becomes a chain of tuples with one node each, which is written from its end.
                let prefix = &path[depth..];
                let (links, last) = prefix.as_chunks::<{ LONGEST_PREFIX + 1 }>();
                let last = self.write_inner(last, &nodes)?;
                links.iter().try_rfold(last, |child, link| {
                    self.write_inner(&link[..LONGEST_PREFIX], &[(link[LONGEST_PREFIX].into(), child)])
                })
            }
        }
    }

    /// Returns the head of the list. Each leaf names the line of the one that was written before it.
    fn write_list<'k>(&mut self, leaves: impl Iterator<Item = (&'k [u8], Tid)>) -> Result<Tid> {
        let leaves: Vec<_> = leaves.collect();
        let bytes = leaves.iter().map(|(text, _)| leaf_bytes(text)).sum();
        self.leaves.make_room(bytes, &mut self.fork, self.folder)?;
        let (mut head, tuple) = (Tid::default(), &mut self.tuple);
        for (text, row) in leaves {
            tuple.clear();
            tuple.extend_from_slice(&[0; LEAF_HEADER_BYTES]);
            Datum::Varlena(text).append_to(tuple);
            let length = aligned(tuple.len());
            pad_to(tuple, length);
            put_u32(tuple, 0, (length as u32) << 2);
            put_u16(tuple, 4, head.line());
            row.put(tuple, 6);
            head = self.leaves.add(tuple);
        }
        Ok(head)
    }

    fn form_inner(&mut self, prefix: &[u8], nodes: &[(i16, Tid)]) {
        let tuple = &mut self.tuple;
        tuple.clear();
        tuple.extend_from_slice(&[0; INNER_HEADER_BYTES]);
        if !prefix.is_empty() {
            Datum::Varlena(prefix).append_to(tuple);
            pad_to(tuple, aligned(tuple.len()));
        }
        let prefix_bytes = (tuple.len() - INNER_HEADER_BYTES) as u32;
        for &(label, child) in nodes {
            let start = tuple.len();
            tuple.extend_from_slice(&[0; 8]);
            child.put(tuple, start);
            put_u16(tuple, start + Tid::BYTES, NODE_BYTES as u16);
            tuple.extend_from_slice(&i64::from(label).to_le_bytes());
        }
        let is_all_the_same = matches!(nodes, [(first, _), (second, _), ..] if first == second);
        put_u32(tuple, 0, u32::from(is_all_the_same) << 2 | (nodes.len() as u32) << 3 | prefix_bytes << 16);
        let length = tuple.len() as u16;
        put_u16(tuple, 4, length);
    }

    fn write_inner(&mut self, prefix: &[u8], nodes: &[(i16, Tid)]) -> Result<Tid> {
        self.form_inner(prefix, nodes);
        let room = self.tuple.len() + LINE_POINTER_BYTES + SPARE_IN_AN_INNER_PAGE;
        self.inner.make_room(room, &mut self.fork, self.folder)?;
        Ok(self.inner.add(&self.tuple))
    }

    fn finish(mut self, root_nodes: &[(i16, Tid)], rows: u64) -> Result<Relation> {
        const MAGIC: u32 = 0xba0b_abee;
        const NO_BLOCK: u32 = u32::MAX;
        let mut root = OpenPage::new(ROOT_BLOCK, 0);
        self.form_inner(&[], root_nodes);
        root.add(&self.tuple);
        // The metapage remembers eight pages that have room, each by its block and its free bytes.
        let words = [MAGIC].into_iter().chain([[NO_BLOCK, 0]; 8].into_iter().flatten());
        let mut metapage = OpenPage::new(METAPAGE_BLOCK, IS_METAPAGE);
        metapage.page.set_metadata(&words.flat_map(u32::to_le_bytes).collect::<Vec<_>>());
        let null_root = OpenPage::new(NULL_ROOT_BLOCK, IS_LEAF | STORES_NULLS);
        for mut page in [self.leaves, self.inner, metapage, root, null_root] {
            page.write(&mut self.fork, self.folder)?;
        }
        self.fork.finish("", rows, self.folder)
    }
}
