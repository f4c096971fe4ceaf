//! What a run tells at its end.

use std::collections::BTreeMap;
use std::fmt;

use halogrid::{Cause, Field, Mesh, Output, Reading, Report, Result, Solver};
use serde::Serialize;

/// The results of a run, at its last time. Displayed, it is a summary; serialized, it is the JSON report.
#[derive(Serialize)]
pub struct Outcome {
    /// In time, with the iterations of all steps and the largest residual of any.
    #[serde(flatten)]
    pub report: Report,
    /// The name and the components of each field, if the run [keeps](crate::Run::keeps_fields) them.
    #[serde(skip)]
    pub fields: Vec<(String, Vec<Field>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time: Option<f64>,
    /// The number of steps, including those before the run was resumed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) steps: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) boundary_flow: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) interface_flow: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) balance: Option<Balance>,
    /// In time, the integrals of those over the whole run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) account: Option<Account>,
    /// A coupled case has these four for each kind.
    #[serde(rename = "boundary_flow", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) flows_by_kind: BTreeMap<String, BTreeMap<String, f64>>,
    #[serde(rename = "interface_flow", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) interface_flows_by_kind: BTreeMap<String, BTreeMap<String, f64>>,
    #[serde(rename = "balance", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) balances_by_kind: BTreeMap<String, Balance>,
    #[serde(rename = "account", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) accounts_by_kind: BTreeMap<String, Account>,
    pub(crate) probes: BTreeMap<String, Reading>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) monitors: BTreeMap<String, Reading>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) reactions: BTreeMap<String, Reading>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) eigenvalues: Vec<f64>,
    /// √λ / 2π for each of those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) frequencies: Vec<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) adapt: Vec<Cycle>,
    /// The capacitances or the inductances.
    #[serde(flatten)]
    pub(crate) matrices: BTreeMap<String, Reading>,
    /// The names of their rows.
    #[serde(skip)]
    pub(crate) terminals: Vec<String>,
}

/// What a conserved quantity has done at one time, or over a whole run.
#[derive(Default, Serialize)]
pub(crate) struct Account {
    #[serde(flatten)]
    pub(crate) balance: Balance,
    pub(crate) boundary_flow: BTreeMap<String, f64>,
    #[serde(skip)]
    pub(crate) interface_flow: BTreeMap<String, f64>,
}

/// The solution on one of the meshes of an adaptive run.
#[derive(Serialize)]
pub(crate) struct Cycle {
    pub(crate) unknowns: u64,
    pub(crate) estimate: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) l2_error: Option<f64>,
}

/// What the boundary flows add up to: `generated − stored`.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Balance {
    /// The integral of the source, less that of the reaction.
    pub(crate) generated: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stored: Option<f64>,
}

impl Outcome {
    /// With nothing measured.
    pub(crate) fn new(report: Report) -> Self {
        Self {
            report,
            fields: Vec::new(),
            time: None,
            steps: None,
            boundary_flow: BTreeMap::new(),
            interface_flow: BTreeMap::new(),
            balance: None,
            account: None,
            flows_by_kind: BTreeMap::new(),
            interface_flows_by_kind: BTreeMap::new(),
            balances_by_kind: BTreeMap::new(),
            accounts_by_kind: BTreeMap::new(),
            matrices: BTreeMap::new(),
            terminals: Vec::new(),
            probes: BTreeMap::new(),
            monitors: BTreeMap::new(),
            reactions: BTreeMap::new(),
            eigenvalues: Vec::new(),
            frequencies: Vec::new(),
            adapt: Vec::new(),
        }
    }

    /// Adds the present flows of a `kind`, which has no name unless the case is coupled, and the `account` of its run.
    pub(crate) fn add_flows(&mut self, kind: &str, now: Account, has_balance: bool, account: Option<Account>) {
        let Account { balance, boundary_flow, interface_flow } = now;
        let balance = has_balance.then_some(balance);
        if kind.is_empty() {
            (self.boundary_flow, self.interface_flow) = (boundary_flow, interface_flow);
            (self.balance, self.account) = (balance, account);
        } else {
            self.flows_by_kind.insert(kind.into(), boundary_flow);
            self.interface_flows_by_kind.extend((!interface_flow.is_empty()).then(|| (kind.into(), interface_flow)));
            self.balances_by_kind.extend(balance.map(|balance| (kind.into(), balance)));
            self.accounts_by_kind.extend(account.map(|account| (kind.into(), account)));
        }
    }

    /// A small error in the field may be a large one in the flow through a good conductor, and then the flows do
    /// not balance. Surfaces that overlap do not balance either, so that counts only as far as the contrast allows.
    /// `rounding` is the error that the field has beside the solver's, over its range.
    pub(crate) fn check_flows(&mut self, solver: &Solver, rounding: f64) -> Result<()> {
        let (Some(error), Some(contrast), Some(balance)) =
            (self.report.error_estimate, self.report.contrast, &self.balance)
        else {
            return Ok(());
        };
        let flows = || self.boundary_flow.values().copied().chain([balance.stored.unwrap_or(0.0), -balance.generated]);
        let imbalance = flows().sum::<f64>().abs() / flows().map(f64::abs).sum::<f64>().max(f64::MIN_POSITIVE);
        let has_flows = self.boundary_flow.values().any(|&flow| flow != 0.0);
        // A given tolerance may leave errors at two surfaces that largely cancel in the balance.
        let evidence = if solver.is_automatic() { imbalance } else { (1e3 * imbalance).min(1.0) };
        let flow_error = if has_flows { evidence.min(contrast * error.max(rounding)) } else { 0.0 };
        if solver.is_automatic() && flow_error > Report::LARGE_ERROR {
            return Err(Cause::Precision.error(format!(
                "the flows balance only to {imbalance:.1e}: double precision cannot resolve this problem, whose \
                 coefficients differ by {contrast:.0e}; lessen the contrast"
            )));
        }
        self.report.error_estimate = Some(error.max(flow_error));
        if error <= Report::LARGE_ERROR {
            self.report.warn();
        }
        Ok(())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.report)?;
        if let (Some(time), Some(steps)) = (self.time, self.steps) {
            write!(f, "\ntime       {time}, after {steps} steps")?;
        }
        if let [first, .., last] = &self.adapt[..] {
            let (count, before, after) = (self.adapt.len() - 1, first.estimate, last.estimate);
            write!(f, "\nadapted    {count} times, from an estimated error of {before:.3e} to {after:.3e}")?;
        }
        let mut flows = Vec::new();
        for (title, own, by_kind) in [
            ("flow out", &self.boundary_flow, &self.flows_by_kind),
            ("across", &self.interface_flow, &self.interface_flows_by_kind),
        ] {
            flows.extend(own.iter().map(|(name, &flow)| (title, name.clone(), vec![flow])));
            for (kind, own) in by_kind {
                flows.extend(own.iter().map(|(name, &flow)| (title, format!("{kind}.{name}"), vec![flow])));
            }
        }
        let rows = self.matrices.iter().flat_map(|(name, matrix)| {
            let rows = if let Reading::Matrix(rows) = matrix { &rows[..] } else { &[] };
            self.terminals.iter().zip(rows).map(move |(own, row)| ("matrix", format!("{name} of {own}"), row.clone()))
        });
        let readings = [("probe", &self.probes), ("monitor", &self.monitors), ("reaction", &self.reactions)];
        let readings = readings
            .into_iter()
            .flat_map(|(kind, all)| all.iter().map(move |(name, own)| (kind, name.clone(), own.values())));
        let modes = (1..).zip(self.eigenvalues.iter().zip(&self.frequencies));
        let modes = modes
            .map(|(number, (&eigenvalue, &frequency))| ("mode λ, f", format!("{number}"), vec![eigenvalue, frequency]));
        let (lines, mut last) = (Vec::from_iter(flows.into_iter().chain(modes).chain(readings).chain(rows)), "");
        let width = lines.iter().map(|(_, name, _)| name.chars().count()).max().unwrap_or(0);
        for (kind, name, values) in lines {
            write!(f, "\n{:11}{name:width$}", if std::mem::replace(&mut last, kind) == kind { "" } else { kind })?;
            values.into_iter().try_for_each(|value| write!(f, " {:>16}", shown(value)))?;
        }
        self.balance.iter().try_for_each(|balance| balance.show(f, "balance    ", &self.boundary_flow))?;
        for (kind, balance) in &self.balances_by_kind {
            balance.show(f, &format!("balance    {kind}: "), &self.flows_by_kind[kind])?;
        }
        let by_kind = self.accounts_by_kind.iter().map(|(kind, account)| (format!("{kind}: "), account));
        let mut accounts = self.account.iter().map(|account| (String::new(), account)).chain(by_kind);
        accounts.try_for_each(|(kind, own)| own.balance.show(f, &format!("whole run  {kind}"), &own.boundary_flow))
    }
}

impl Balance {
    fn show(&self, f: &mut fmt::Formatter, title: &str, flows: &BTreeMap<String, f64>) -> fmt::Result {
        write!(f, "\n{title}generated {}", shown(self.generated))?;
        self.stored.map_or(Ok(()), |stored| write!(f, ", stored {}", shown(stored)))?;
        write!(f, ", flows out {}", shown(flows.values().sum()))
    }
}

pub(crate) fn fields_of(output: &Output<Mesh>) -> Vec<(String, Vec<Field>)> {
    output.fields().map(|(name, components)| (name.into(), components.into())).collect()
}

/// To nine digits.
pub(crate) fn shown(value: f64) -> String {
    match value.abs().log10().floor() {
        _ if value == 0.0 => "0".into(),
        exponent @ -3.0..8.0 => format!("{value:.*}", (8.0 - exponent) as usize),
        _ => format!("{value:.8e}"),
    }
}
