//! A third party's coll component, for tests of selection.

use mortise_sdk::coll::{Algorithm, Attached, Barrier, Coll, Collectives};
use mortise_sdk::{Counter, Host, Params, Result, algorithm, component};

component! {
    /// Passes a token around a ring.
    coll, "token", priority = 20, open = open
}

#[derive(Params)]
struct TokenParams {
    /// How often the token goes around.
    #[param(default = 2, range = "2..=9", agreed)]
    laps: u32,
}

struct Token {
    laps: u32,
    passes: Counter,
}

fn open(host: &Host, TokenParams { laps }: TokenParams) -> Result<Token> {
    Ok(Token { laps, passes: host.counter("passes", "Times that this rank passed the token.") })
}

impl Collectives for Token {
    type State = ();
    const ALGORITHMS: &[Algorithm<Self>] = &[algorithm!(BARRIER, "ring", with ring)];
}

async fn ring<'a>(this: &Attached<Token>, cx: Coll<'a>, _: Barrier) -> Result<()> {
    let token = cx.scratch(1)?;
    for _ in 0..this.component.laps {
        if cx.rank() != 0 {
            cx.receive(token, cx.behind(1)).await?;
        }
        cx.send(token, cx.ahead(1)).await?;
        this.component.passes.add(1);
        if cx.rank() == 0 {
            cx.receive(token, cx.behind(1)).await?;
        }
    }
    Ok(())
}
