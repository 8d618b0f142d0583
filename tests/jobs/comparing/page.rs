//! The HTML pages, in a real browser, and the CSV file.

use std::fs;

use mortise_tests::comparison::{BY_SIZE, compare, read};
use mortise_tests::{Finished, Job, require};

use super::profiles::late_rank;

const CHROMIUM: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                        --disable-background-networking --disable-component-update \
                        --user-data-dir=profile --window-size=1200,1600";

/// Appended to the page: it replaces the title with what the browser has laid out.
const SURVEY: &str = r#"<script>
const plots = [...document.querySelectorAll(".panels svg")];
const isDrawn = plot => plot.getBoundingClientRect().width > 300 && plot.querySelector("g circle, .part");
document.title = [
    plots.filter(isDrawn).length + " plots",
    document.querySelectorAll("b, img").length + " strays",
    performance.getEntriesByType("resource").length + " fetched",
    document.documentElement.scrollWidth <= innerWidth ? "fits" : "overflows",
].join(", ");
</script>"#;

#[test]
fn the_page_renders_and_awkward_text_stays_text() {
    let options = "-n 1 --html page.html --csv samples.csv -x SLOW=1";
    let job = compare(options, &["", r#"-x SLOW=3 -x 'NOTE=<b>"bold"</b>'"#]);
    let script = "for s in 8 64 512; do echo $s bytes: $((s * SLOW)) s; done # <img src=x>";
    let job = job.args(["--metric", BY_SIZE]).shell(script).run();
    let csv = read(job.success(), "samples.csv");
    let row = r#","'-x SLOW=3 -x 'NOTE=<b>""bold""</b>'",slower,1,,64,192"#;
    assert!(csv.starts_with("version,") && csv.contains(row), "{csv}");
    let Some(dom) = rendered(&job) else { return };
    assert!(dom.contains("<title>3 plots, 0 strays, 0 fetched, fits</title>"), "{dom}");
    assert!(
        dom.contains(r#"NOTE=&lt;b&gt;"bold"&lt;/b&gt;'</code> is 3.00 times slower"#),
        "{dom}"
    );
}

#[test]
fn the_page_of_a_profile_renders() {
    let job = late_rank("-n 2 --html page.html -x NOTE=<b>bold</b>", "receive");
    let Some(dom) = rendered(job.success()) else { return };
    assert!(dom.contains("<title>2 plots, 0 strays, 0 fetched, fits</title>"), "{dom}");
    assert!(dom.contains("Rank 1 comes late to MPI_Recv in receive"), "{dom}");
}

/// The job's `page.html` as a browser has laid it out.
fn rendered(job: &Finished) -> Option<String> {
    let page = read(job, "page.html");
    assert!(!page.contains("<script") && !page.contains("NaN"), "{page}");
    require("chromium").then_some(())?;
    let no_sandbox = rustix::process::geteuid().is_root().then_some("--no-sandbox");
    let browser = Job::new("chromium").words(CHROMIUM).args(no_sandbox);
    let address = format!("file://{}/page.html", browser.folder().display());
    let browser = browser.file("page.html", page + SURVEY);
    let shown = browser.words("--screenshot=page.png --dump-dom").arg(address).run();
    assert!(fs::read(shown.success().folder().join("page.png")).unwrap().starts_with(b"\x89PNG"));
    Some(shown.stdout)
}
