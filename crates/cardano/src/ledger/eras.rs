//! What changes between eras. The state is translated first, and the new era's rules then end the old epoch.

use super::checks::Check;
use super::governance::Committee;
use super::outputs::{KeptOutput, NO_ACCOUNT};
use super::{CowArc, Ledger, Mismatch, Paged, Params};
use crate::block::{Era, Param, ParamUpdate};
use crate::config::LedgerGenesis;

const BYTES_IN_A_WORD: u64 = 8;

impl Ledger {
    /// Whatever is in no output when Byron ends is the reserves.
    pub(super) fn leave_byron(&mut self, epoch: u64, genesis: &LedgerGenesis) {
        (self.era, self.epoch) = (Era::Shelley, epoch);
        self.reserves = genesis.supply.saturating_sub(self.outputs.total);
        self.checks.first_epoch = epoch;
        let pots = self.pots();
        self.checks.unpaid_deposits = pots.stake_deposits.saturating_add(pots.drep_deposits);
        self.snapshots.mark = CowArc::new(self.snapshot());
    }

    pub fn enter_era(&mut self, target: Era, genesis: &LedgerGenesis) -> Result<(), Mismatch> {
        if self.era < target {
            self.updates.decided = self.updates.count(self.epoch, genesis.update_quorum, &self.params);
        }
        for era in [Era::Allegra, Era::Mary, Era::Alonzo, Era::Babbage, Era::Conway] {
            if self.era < era && era <= target {
                self.translate(era, genesis)?;
                self.change_params(|params| params.drop_those_gone_by(era));
                self.era = era;
            }
        }
        Ok(())
    }

    fn translate(&mut self, era: Era, genesis: &LedgerGenesis) -> Result<(), Mismatch> {
        match era {
            Era::Allegra => self.reserves = self.reserves.saturating_add(self.outputs.remove_unredeemed()),
            Era::Alonzo => self.change_params(|params| params.apply(&genesis.alonzo, false)),
            Era::Babbage => self.change_params(|params| {
                let per_byte = params.number(ParamUpdate::COINS_PER_SIZE) / BYTES_IN_A_WORD;
                params.0.0.insert(ParamUpdate::COINS_PER_SIZE, Param::Number(per_byte));
            }),
            Era::Conway => {
                let conway = genesis.conway.as_ref();
                let conway = conway.ok_or_else(|| self.mismatch(Check::ConwayGenesis, 0, 0, self.epoch))?;
                self.change_params(|params| params.apply(&conway.params, true));
                let members = conway.committee.iter().copied().collect();
                self.governance.enacted.committee = Some(Committee { members, quorum: conway.quorum });
                // Pointers stop counting as stake.
                let pointers =
                    self.outputs.kept.values_mut().filter(|kept| matches!(kept, KeptOutput::Pointer(..)));
                pointers.for_each(|kept| *kept = KeptOutput::For(NO_ACCOUNT));
                self.accounts.pointers = Paged::default();
            }
            Era::Byron | Era::Shelley | Era::Mary => {}
        }
        Ok(())
    }

    fn change_params(&mut self, change: impl Fn(&mut Params)) {
        change(&mut self.params);
        change(&mut self.previous_params);
        self.updates.decided.iter_mut().for_each(change);
    }
}
