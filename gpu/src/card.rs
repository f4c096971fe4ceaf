//! The devices of a node, and the one that each of its ranks takes.

use std::fmt;

use halogrid_comm::{Cause, Result};

use crate::driver::{cuda_cards, opencl_cards};

/// A card with less than this share of the largest one's memory is there to drive a screen.
const LEAST_MEMORY_SHARE: f64 = 0.25;

/// How a device is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    /// NVIDIA's driver, with NVRTC.
    Cuda,
    /// Any vendor's OpenCL.
    OpenCl,
}

/// What a device is, from the most wanted kind to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Discrete,
    Integrated,
    NoGpu,
}

/// A device that an interface lists. Displayed, it is `cuda` or `opencl`, then the hardware's name.
#[derive(Clone, Debug)]
pub struct Card {
    pub(crate) interface: Interface,
    /// Its place in the list.
    pub number: usize,
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// The size of its memory.
    pub memory_bytes: usize,
    /// The name and version of its driver.
    pub driver: String,
    /// Why it cannot be used, if so.
    pub flaw: Option<String>,
}

impl Interface {
    /// The devices that this process sees. To have no driver and no device is no error, but a broken driver is.
    pub fn cards(self) -> Result<Vec<Card>> {
        match self {
            Self::Cuda => cuda_cards(),
            Self::OpenCl => opencl_cards(),
        }
    }

    /// The one of its `cards` that a rank takes. The ranks of a node take the best ones in turn.
    pub fn choose(self, cards: &[Card], node_rank: usize) -> Result<&Card> {
        let best = best(cards);
        let flaws = || Vec::from_iter(cards.iter().filter_map(Card::refusal)).join(". ");
        let cause = || match self {
            _ if !cards.is_empty() => flaws(),
            Self::Cuda => "CUDA sees no GPU; it needs NVIDIA's driver (libcuda), and a GPU that CUDA_VISIBLE_DEVICES \
                           does not hide"
                .into(),
            Self::OpenCl => "OpenCL sees no device; it needs the loader (ocl-icd-libopencl1) and the vendor's \
                             runtime, such as intel-opencl-icd or ROCm's"
                .into(),
        };
        node_rank.checked_rem(best.len()).map(|turn| best[turn]).ok_or_else(|| Cause::Device.error(cause()))
    }
}

/// Those of the best kind, under one driver, since two drivers may list the same card.
fn best(cards: &[Card]) -> Vec<&Card> {
    let mut best = Vec::from_iter(cards.iter().filter(|card| card.flaw.is_none()));
    let kind = best.iter().map(|card| card.kind).min();
    best.retain(|card| Some(card.kind) == kind);
    let largest = best.iter().map(|card| card.memory_bytes).max().unwrap_or(0);
    best.retain(|card| card.memory_bytes as f64 >= LEAST_MEMORY_SHARE * largest as f64);
    let under = |card: &&Card| Vec::from_iter(best.iter().copied().filter(|other| other.driver == card.driver));
    best.iter().rev().map(under).max_by_key(Vec::len).unwrap_or_default()
}

impl Card {
    /// Whether it is a GPU, and not a CPU or a simulator.
    pub fn is_gpu(&self) -> bool {
        self.kind != Kind::NoGpu
    }

    pub(crate) fn refusal(&self) -> Option<String> {
        self.flaw.as_ref().map(|flaw| format!("{self} cannot be used: {flaw}"))
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["CUDA", "OpenCL"][*self as usize])
    }
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.interface.to_string().to_lowercase(), self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::Kind::{Discrete, Integrated, NoGpu};
    use super::*;

    /// The cards that the ranks of a node take, of (kind, GB, driver). A card with no driver has a flaw.
    fn taken(ranks: usize, node: &[(Kind, usize, &str)]) -> Result<Vec<usize>> {
        let card = |(number, &(kind, gigabytes, driver)): (usize, &(Kind, usize, &str))| Card {
            interface: Interface::OpenCl,
            number,
            name: format!("card {number}"),
            kind,
            memory_bytes: gigabytes << 30,
            driver: driver.into(),
            flaw: driver.is_empty().then(|| "it has no double precision".into()),
        };
        let cards = Vec::from_iter(node.iter().enumerate().map(card));
        (0..ranks).map(|rank| Ok(Interface::OpenCl.choose(&cards, rank)?.number)).collect()
    }

    #[test]
    fn the_ranks_of_each_node_share_out_its_best_cards() -> Result<()> {
        let large = (Discrete, 80, "a");
        let cluster: [(&str, &[_], &[usize]); 9] = [
            ("a card for each rank", &[large; 4], &[0, 1, 2, 3]),
            ("fewer ranks than cards", &[large; 8], &[0, 1]),
            ("more ranks than cards", &[large; 2], &[0, 1, 0, 1, 0]),
            ("the scheduler shows each rank its own", &[large], &[0, 0, 0]),
            ("a card for the screen", &[large, (Discrete, 4, "a"), (Discrete, 40, "a")], &[0, 2, 0]),
            ("a card with a flaw", &[(Discrete, 80, ""), large, large], &[1, 2, 1]),
            ("a laptop", &[(NoGpu, 64, "a"), (Integrated, 50, "b"), (Discrete, 8, "c")], &[2, 2]),
            ("two drivers for the same cards", &[large, large, (Discrete, 80, "b"), (Discrete, 80, "b")], &[0, 1, 0]),
            ("no GPU that will do", &[(Integrated, 16, ""), (NoGpu, 32, "a")], &[1, 1]),
        ];
        for (name, node, expected) in cluster {
            assert_eq!(taken(expected.len(), node)?, expected, "{name}");
        }
        let refusal = |node| taken(1, node).unwrap_err().to_string();
        assert_eq!(refusal(&[(Discrete, 16, "")]), "opencl card 0 cannot be used: it has no double precision");
        assert!(refusal(&[]).starts_with("OpenCL sees no device"));
        Ok(())
    }
}
