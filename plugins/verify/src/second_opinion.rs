//! Runs a call again on copies of its buffers, with another component, and compares the results.

use mortise_sdk::coll::{Blocks, BlocksMut, Buf, Coll, Sides};
use mortise_sdk::{Class, Host, Result};

use crate::VerifyParams;
use crate::claim::Claim;
use crate::likeness::{Float, Likeness};

pub struct SecondOpinion<'a> {
    cx: Coll<'a>,
    via: &'a str,
    /// What `via` comes to.
    algorithm: String,
    likeness: Likeness,
    real: Sides<'a>,
    copy: Sides<'a>,
}

impl<'a> SecondOpinion<'a> {
    /// Copies the buffers, unless there is nobody to ask or no way to compare.
    pub fn prepare(
        host: &Host,
        cx: Coll<'a>,
        real: Sides<'a>,
        params: &'a VerifyParams,
    ) -> Result<Option<Self>> {
        let via = params.against.as_str();
        let algorithm = if via.is_empty() { None } else { cx.offer(via)? };
        let Some((algorithm, likeness)) = algorithm.zip(Likeness::of(host, cx, params)) else {
            return Ok(None);
        };
        Ok(Some(Self { cx, via, algorithm, likeness, real, copy: copy_of(cx, real)? }))
    }

    /// Comes once the real call has ended.
    pub async fn compare(self, claim: &Claim) -> Result<()> {
        self.run(self.copy).await?;
        let scales = match self.likeness {
            Likeness::Sum(float) => self.sums_of_magnitudes(float).await?,
            _ => None,
        };
        let Some((real, second)) = self.real.receive.zip(self.copy.receive) else { return Ok(()) };
        let ranks = self.cx.size().max(self.cx.remote_size());
        let item = self.cx.call().reduction.item();
        for index in 0..real.count() {
            let [real, second] = [real, second].map(|blocks| bytes_of(blocks.block(index)));
            let scales = scales.map(|blocks| bytes_of(blocks.block(index))).unwrap_or_default();
            if let Some(difference) =
                self.likeness.difference(ranks, item, [&real, &second], &scales)
            {
                let Claim { function, .. } = claim;
                return Err(Class::INTERN
                    .error(format!("{function}: `{}` gives another result", self.algorithm))
                    .because(format!("in block {index} of {}, {difference}", claim.who()))
                    .help("one of the two is wrong; `mortise explain` names the one that was selected"));
            }
        }
        Ok(())
    }

    async fn run(&self, call: Sides<'a>) -> Result<()> {
        self.cx.nested(&self.cx.team(), self.via, self.cx.call().operation, call).await
    }

    async fn sums_of_magnitudes(&self, float: Float) -> Result<Option<BlocksMut<'a>>> {
        let mut call = copy_of(self.cx, self.copy)?;
        if let Some(send) = self.copy.send {
            let magnitudes = duplicate(self.cx, send)?;
            for block in magnitudes.iter() {
                let mut bytes = bytes_of(block);
                bytes
                    .chunks_mut(float.bytes())
                    .for_each(|number| number[float.bytes() - 1] &= 0x7f);
                block.write(&bytes);
            }
            call.send = Some(magnitudes.read_only());
        }
        self.run(call).await.map(|()| call.receive)
    }
}

/// The same call on buffers of its own. Those that it receives into start with the same content.
fn copy_of<'a>(cx: Coll<'a>, mut call: Sides<'a>) -> Result<Sides<'a>> {
    call.send = call.send.map(|blocks| duplicate(cx, blocks)).transpose()?.map(|it| it.read_only());
    call.receive = call.receive.map(|blocks| duplicate(cx, blocks)).transpose()?;
    call.in_place = false;
    Ok(call)
}

fn duplicate<'a, A>(cx: Coll<'a>, blocks: Blocks<'_, A>) -> Result<BlocksMut<'a>> {
    let copy = cx.cut_like(cx.scratch(blocks.bytes())?, &blocks)?;
    blocks.iter().zip(copy.iter()).try_for_each(|(from, to)| cx.copy(from, to))?;
    Ok(copy)
}

fn bytes_of<A>(data: Buf<'_, A>) -> Vec<u8> {
    let mut bytes = vec![0; data.len()];
    data.read(&mut bytes);
    bytes
}
