use bitcoin::Block;

use super::*;

#[test]
fn generated_blocks_link_and_hold_their_work_roots_and_commitments() {
    for flavour in Flavour::BOTH {
        let chain = Chain::new(1, flavour, 120, 50);
        for [parent, block] in chain.blocks.array_windows() {
            assert_eq!(block.header.prev_blockhash, parent.block_hash());
            block.header.validate_pow(block.header.target()).unwrap();
            assert!(block.check_merkle_root() && block.check_witness_commitment());
        }
        let has_witness = |block: &Block| block.weight().to_wu() < 4 * block.total_size() as u64;
        assert_eq!(chain.blocks.iter().any(has_witness), flavour == Flavour::Btc);
    }
}

#[test]
fn payments_neither_make_nor_lose_money() {
    let ledger = Chain::new(2, Flavour::Btc, 140, 50).ledger();
    assert_eq!(ledger.totals.transactions, 141 + 40 * 50);
    assert!(ledger.totals.fees > 0);
    assert_eq!(set_hashes::figures(ledger.records())["total_amount"], "7000.00000000");
}

#[test]
fn a_seed_fixes_the_chain_and_each_branch_differs() {
    let chain = Chain::new(3, Flavour::Bsv, 110, 5);
    assert_eq!(chain.tip(), Chain::new(3, Flavour::Bsv, 110, 5).tip());
    let [first, second] = [0, 1].map(|branch| chain.fork_at(105, branch).grown(5, 5));
    assert_eq!(first.up_to(105), chain.up_to(105));
    assert!(first.blocks[106] != chain.blocks[106] && first.blocks[106] != second.blocks[106]);
    assert_eq!(first.ledger().totals.transactions, chain.ledger().totals.transactions);
}

#[test]
fn a_random_set_has_exactly_the_outputs_asked_for() {
    let outputs = random_set(4, Flavour::Bsv, 5_000, 10).map(|record| record.outputs.len());
    assert_eq!(outputs.sum::<usize>(), 5_000);
}
