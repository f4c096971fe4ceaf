//! Collectives, halos and the spread of errors, on thread ranks and under MPI.

#[path = "../../../tests/common/mod.rs"]
#[allow(dead_code, reason = "the other tests share it")]
mod common;

use std::sync::Mutex;

use halogrid_comm::{Cause, Comm, Error, Halo, Launch, Layout, Result};

/// Makes a test on threads of each function, and one test of them all under `mpirun`.
macro_rules! on_any_ranks {
    ($(fn $name:ident($comm:ident) $body:block)*) => {
        $(#[test]
        fn $name() -> Result<()> {
            let test = |$comm: &Comm| -> Result<()> { $body };
            [1, 2, 3, 5, 8, 13].into_iter().try_for_each(|ranks| Launch::new().ranks(ranks).run(test).map(drop))
        })*

        #[cfg(feature = "mpi")]
        #[test]
        fn the_same_holds_under_mpi() -> Result<()> {
            if halogrid_comm::Launcher::find().is_none() {
                return run_under_mpi("the_same_holds_under_mpi");
            }
            let world = Comm::world()?;
            assert!(world.size() > 1);
            $((|$comm: &Comm| -> Result<()> { $body })(&world)?;)*
            Ok(())
        }
    };
}

#[cfg(feature = "mpi")]
fn run_under_mpi(test: &str) -> Result<()> {
    for ranks in ["2", "5"] {
        let mut mpirun = std::process::Command::new("mpirun");
        mpirun.args(["-n", ranks]).arg(std::env::current_exe().unwrap()).args(["--include-ignored", "--exact", test]);
        let output = mpirun.envs(common::MPI_SETTINGS).env("HALOGRID_TIMEOUT", "120").output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    Ok(())
}

/// Each rank uses `count` ids of the next.
fn ring(comm: &Comm, count: usize) -> Result<Halo> {
    let layout = Layout::new(comm, count)?;
    Halo::covering(&layout, layout.range_of((comm.rank() + 1) % comm.size()))
}

on_any_ranks! {
    fn reductions_fold_in_rank_order(comm) {
        let size = comm.size();
        assert_eq!(comm.sum(comm.rank() as f64)?, (size * (size - 1) / 2) as f64);
        assert_eq!(comm.all_gather(vec![comm.rank()])?, Vec::from_iter(0..size));
        assert_eq!(comm.broadcast(|| Ok(comm.rank() + 7))?, 7);
        Ok(())
    }

    fn an_exchange_finds_its_senders(comm) {
        let (rank, size) = (comm.rank(), comm.size());
        let talks = |from: usize, to: usize| (3 * from + to * to) % 4 < 2;
        let outgoing = (0..size).filter(|&to| talks(rank, to)).map(|to| (to, (rank, to)));
        let expected = (0..size).filter(|&from| talks(from, rank)).map(|from| (from, (from, rank)));
        assert_eq!(comm.exchange(outgoing.collect())?, Vec::from_iter(expected));
        Ok(())
    }

    fn a_short_message_does_not_overtake_a_long_one(comm) {
        let (next, previous) = ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size());
        let lengths = [1 << 20, 1, 0, 1 << 17, 3];
        comm.together(|| {
            lengths.iter().try_for_each(|&length| comm.send_slice(next, &vec![comm.rank() as u8; length]))?;
            for length in lengths {
                assert!(comm.receive_vec::<u8>(previous)? == vec![previous as u8; length]);
            }
            Ok(())
        })
    }

    fn ghosts_get_their_owners_values_even_beside_empty_ranks(comm) {
        let layout = Layout::new(comm, if comm.rank() % 3 == 1 { 0 } else { 4 + comm.rank() })?;
        let used: Vec<u64> = (0..9).map(|i| (i * i * 7 + comm.rank() as u64) % layout.global_len()).collect();
        let halo = Halo::covering(&layout, used.iter().copied())?;
        assert!(used.iter().all(|&id| halo.slot(id).map(|slot| halo.id(slot)) == Some(id)));
        assert_eq!(halo.fetch(|slot| halo.id(slot as u32))?, halo.ghosts());
        let twice = Halo::with_ghosts(&layout, halo.ghosts().repeat(2))?;
        assert_eq!(twice.fetch(|slot| twice.id(slot as u32))?, halo.ghosts().repeat(2));
        assert!(Halo::with_ghosts(&layout, vec![0]).is_err());
        assert!(Halo::with_ghosts(&layout, vec![layout.global_len()]).is_err());

        let pair = |id: u64| [id, 2 * id];
        let shared: Vec<u64> = halo.shared().iter().flat_map(|&slot| pair(halo.id(slot))).collect();
        let ghosts = comm.together(|| halo.exchange(shared, 2))?;
        assert_eq!(ghosts, Vec::from_iter(halo.ghosts().iter().copied().flat_map(pair)));
        Ok(())
    }

    fn one_ranks_error_reaches_all_and_the_ranks_go_on(comm) {
        for culprit in 0..comm.size() {
            let error = Cause::Memory.error(format!("rank {culprit} is out of memory"));
            let result = comm.together(|| {
                comm.sum(1.0)?;
                if comm.rank() == culprit { Err(error.clone()) } else { comm.sum(2.0) }
            });
            assert_eq!(result, Err(error));
            assert_eq!(comm.sum(1.0)?, comm.size() as f64);
        }
        Ok(())
    }

    fn a_halo_of_a_failed_call_is_never_taken_for_a_later_one(comm) {
        // MPI sends the short ones at once, and the long ones when their receiver asks.
        for (count, culprit) in [(3, 0), (20_000, 0), (20_000, comm.size() - 1)] {
            let (halo, error) = (ring(comm, count)?, Cause::Communication.error("planted"));
            let exchange = |value: u64| halo.exchange(vec![value; halo.shared().len()], 1);
            let failed = comm.together(|| if comm.rank() == culprit { Err(error.clone()) } else { exchange(1) });
            assert_eq!(failed, Err(error));
            assert!(comm.together(|| exchange(2))? == vec![2; halo.ghosts().len()]);
        }
        Ok(())
    }

    fn a_panic_on_one_rank_is_an_error_on_all(comm) {
        if comm.size() > 1 {
            let result = comm.together(|| if comm.rank() == 1 { panic!("planted") } else { comm.sum(1.0) });
            assert_eq!(result, Err(Cause::Internal.error("rank 1 panicked: planted")));
        }
        Ok(())
    }

    fn an_id_out_of_range_is_refused_on_every_rank(comm) {
        let halo = Halo::covering(&Layout::new(comm, 2)?, comm.on_root(|| 999));
        assert!(matches!(halo, Err(Error::Input(message)) if message.contains("999")));
        Ok(())
    }
}

#[cfg(feature = "mpi")]
#[test]
#[ignore = "it needs 10 GB"]
fn a_message_may_be_longer_than_mpi_can_count() -> Result<()> {
    if halogrid_comm::Launcher::find().is_none() {
        return run_under_mpi("a_message_may_be_longer_than_mpi_can_count");
    }
    let (comm, count) = (Comm::world()?, (1u64 << 28) + 5);
    comm.together(|| {
        comm.on_root(|| comm.send_slice(1, &Vec::from_iter(0..count))).transpose()?;
        assert!(comm.rank() != 1 || comm.receive_vec::<u64>(0)?.into_iter().eq(0..count));
        Ok(())
    })
}

#[test]
fn neighbours_are_found_and_errors_spread_without_talking_to_all() -> Result<()> {
    let counts = Launch::new().ranks(64).threads(1).run(|comm| {
        let before = comm.traffic().messages;
        comm.exchange(vec![((comm.rank() + 21) % 64, ())])?;
        comm.together(|| Err::<(), _>(Error::Input("on every rank".into()))).unwrap_err();
        Ok(comm.traffic().messages - before)
    })?;
    // A vote or an interruption takes at most two messages a rank, and the search six.
    assert!(counts.iter().sum::<u64>() <= 64 * (5 * 2 + 6 + 1), "{counts:?}");
    Ok(())
}

#[test]
fn a_rank_that_leaves_early_hangs_nobody() {
    let error = Error::Input("no such file".into());
    let result = Launch::new().ranks(4).run(|comm| if comm.rank() == 2 { Err(error.clone()) } else { comm.sum(1.0) });
    assert_eq!(result, Err(error));
    let result = Launch::new().ranks(4).run(|comm| if comm.rank() == 2 { Ok(0.0) } else { comm.sum(1.0) });
    assert!(result.is_err_and(|error| error.to_string().starts_with("rank 2 has ended")));
}

#[test]
fn a_panic_after_the_last_collective_call_is_told_once() {
    let told = Mutex::new(Vec::new());
    let program = |comm: &Comm| if comm.rank() == 2 { panic!("planted") } else { Ok(()) };
    let status = Launch::new().ranks(4).main(program, |error| told.lock().unwrap().push(error.to_string()));
    assert_eq!((status, told.into_inner().unwrap()), (1, vec!["rank 2 panicked: planted".into()]));
}

#[test]
fn a_link_that_outlives_its_launch_refuses_instead_of_waiting() -> Result<()> {
    let links = Launch::new().ranks(3).run(|comm| Ok(comm.clone()))?;
    assert!(links.iter().all(|comm| comm.sum(1.0).is_err()));
    Ok(())
}
