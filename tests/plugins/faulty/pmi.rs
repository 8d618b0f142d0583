use mortise_sdk::pmi::{self, Environment, Job, PmiRef, PmiWrapper};
use mortise_sdk::{Result, component};

component! {
    /// A launcher's client with a fault.
    pmi, "faulty", priority = -1, open = open
}

crate::faults!(Params, Fault: ValueEndsAtZero LongValue ShortKeys OneNode);

struct Faulty(PmiRef, Fault);

fn open(environment: &Environment, Params { fault }: Params) -> Result<PmiRef> {
    Ok(PmiRef::wrapping(Faulty(crate::shipped::<pmi::Framework>("pmi1", environment)?, fault)))
}

impl PmiWrapper for Faulty {
    fn inner(&self) -> &PmiRef {
        &self.0
    }

    fn job(&mut self) -> Result<Job> {
        let job = self.0.job()?;
        let nodes =
            job.nodes.iter().map(|node| if self.1 == Fault::OneNode { 0 } else { *node }).collect();
        Ok(Job { nodes, ..job })
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let key = if self.1 == Fault::ShortKeys { &key[..key.len().min(5)] } else { key };
        let mut value = self.0.get(rank, key)?;
        value.truncate(match self.1 {
            Fault::ValueEndsAtZero => {
                value.iter().position(|byte| *byte == 0).unwrap_or(usize::MAX)
            }
            Fault::LongValue => 1 << 16,
            _ => usize::MAX,
        });
        Ok(value)
    }
}
