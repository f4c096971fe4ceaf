//! Collectives, halos and the spread of errors, on thread ranks.

use halogrid_comm::{Comm, Error, Halo, Launch, Layout, Result};

fn on_ranks(test: impl Fn(&Comm) -> Result<()> + Sync) -> Result<()> {
    [1, 2, 3, 5, 8, 13].into_iter().try_for_each(|ranks| Launch::new().ranks(ranks).run(&test).map(drop))
}

#[test]
fn reductions_fold_in_rank_order() -> Result<()> {
    on_ranks(|comm| {
        let size = comm.size();
        assert_eq!(comm.sum(comm.rank() as f64)?, (size * (size - 1) / 2) as f64);
        assert_eq!(comm.all_gather(vec![comm.rank()])?, Vec::from_iter(0..size));
        assert_eq!(comm.broadcast(|| Ok(comm.rank() + 7))?, 7);
        Ok(())
    })
}

#[test]
fn an_exchange_finds_its_senders() -> Result<()> {
    on_ranks(|comm| {
        let (rank, size) = (comm.rank(), comm.size());
        let talks = |from: usize, to: usize| (3 * from + to * to) % 4 < 2;
        let outgoing = (0..size).filter(|&to| talks(rank, to)).map(|to| (to, (rank, to)));
        let expected = (0..size).filter(|&from| talks(from, rank)).map(|from| (from, (from, rank)));
        assert_eq!(comm.exchange(outgoing.collect())?, Vec::from_iter(expected));
        Ok(())
    })
}

#[test]
fn ghosts_get_their_owners_values_even_beside_empty_ranks() -> Result<()> {
    on_ranks(|comm| {
        let layout = Layout::new(comm, if comm.rank() % 3 == 1 { 0 } else { 4 + comm.rank() })?;
        let used: Vec<u64> = (0..9).map(|i| (i * i * 7 + comm.rank() as u64) % layout.global_len()).collect();
        let halo = Halo::covering(&layout, used.iter().copied())?;
        assert!(used.iter().all(|&id| halo.slot(id).map(|slot| halo.id(slot)) == Some(id)));
        assert_eq!(halo.fetch(|slot| halo.id(slot as u32))?, halo.ghosts());

        let pair = |id: u64| [id, 2 * id];
        let shared: Vec<u64> = halo.shared().iter().flat_map(|&slot| pair(halo.id(slot))).collect();
        let ghosts = comm.together(|| halo.post(&shared, 2)?.wait())?;
        assert_eq!(ghosts, Vec::from_iter(halo.ghosts().iter().copied().flat_map(pair)));
        Ok(())
    })
}

#[test]
fn one_ranks_error_reaches_all_and_the_ranks_go_on() -> Result<()> {
    on_ranks(|comm| {
        for culprit in 0..comm.size() {
            let error = Error::System(format!("rank {culprit} is out of memory"));
            let result = comm.together(|| {
                comm.sum(1.0)?;
                if comm.rank() == culprit { Err(error.clone()) } else { comm.sum(2.0) }
            });
            assert_eq!(result, Err(error));
            assert_eq!(comm.sum(1.0)?, comm.size() as f64);
        }
        Ok(())
    })
}

#[test]
fn a_rank_that_leaves_early_hangs_nobody() {
    let error = Error::Input("no such file".into());
    let result = Launch::new().ranks(4).run(|comm| if comm.rank() == 2 { Err(error.clone()) } else { comm.sum(1.0) });
    assert_eq!(result, Err(error));
}

#[test]
fn a_panic_on_one_rank_is_an_error_on_all() -> Result<()> {
    let results = Launch::new()
        .ranks(3)
        .run(|comm| Ok(comm.together(|| if comm.rank() == 1 { panic!("planted") } else { comm.sum(1.0) })))?;
    assert!(results.iter().all(|result| result.as_ref().is_err_and(|e| e.to_string().contains("rank 1 panicked"))));
    Ok(())
}

#[test]
fn an_id_out_of_range_is_refused_on_every_rank() -> Result<()> {
    on_ranks(|comm| {
        let halo = Halo::covering(&Layout::new(comm, 2)?, comm.on_root(|| 999));
        assert!(matches!(halo, Err(Error::Input(message)) if message.contains("999")));
        Ok(())
    })
}

#[test]
fn a_link_that_outlives_its_launch_refuses_instead_of_waiting() -> Result<()> {
    let links = Launch::new().ranks(3).run(|comm| Ok(comm.clone()))?;
    assert!(links.iter().all(|comm| comm.sum(1.0).is_err()));
    Ok(())
}
