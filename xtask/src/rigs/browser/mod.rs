//! The pages of `--html` in a real browser. Their pictures are left in `target/xtask/browser`.

mod chromium;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use self::chromium::Chromium;
use super::Case;
use super::formats::results::{self, MARKUP};
use crate::tools;

const DESKTOP: u32 = 1280;
const PHONE: u32 = 400;

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let pages = [
        ("checks", results::checks()),
        ("counts", results::counts()),
        ("a survey", results::survey(12)),
    ];
    for (name, result) in pages {
        let claim = format!("the page of {name} loads nothing, and a user's markup stays text");
        cases.push(on_page(claim, name, result.clone(), DESKTOP, is_inert));
        let claim = format!("the page of {name} fits a phone");
        cases.push(on_page(claim, name, result, PHONE, |browser| {
            expect(browser, "document.documentElement.scrollWidth <= innerWidth", json!(true))
        }));
    }
    let claim = "a failure in the grid leads to its points, lines and residuals";
    cases.push(on_page(claim, "checks", results::checks(), DESKTOP, leads_to_plots));
    let claim = "the one bad counter of 512 cores is on the first screen";
    cases.push(on_page(claim, "a server", results::server(), DESKTOP, shows_bad_counter_first));
    let claim = "metrics form a tree, and share a chart that has a gap and marks";
    cases.push(on_page(claim, "counts", results::counts(), DESKTOP, shows_tree_and_chart));
    let claim = "the heat map of 2,400 events starts with failures, and links to copies";
    cases.push(on_page(claim, "a large survey", results::survey(2400), DESKTOP, shows_heat_map));
    cases
}

/// A case that checks the page of a result, in a window of this width.
fn on_page(
    claim: impl Into<String>,
    name: &'static str,
    result: Value,
    width: u32,
    check: fn(&mut Chromium) -> Result<()>,
) -> Case {
    Case::new(claim, move || {
        let font = "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf";
        tools::need(&[("chromium", "chromium"), (font, "fonts-dejavu-core")])?;
        let profile = tools::shell()?.create_temp_dir()?;
        let mut browser = Chromium::start(profile.path())?;
        show(&mut browser, name, &result, width)?;
        check(&mut browser)
    })
}

fn show(browser: &mut Chromium, name: &str, result: &Value, width: u32) -> Result<()> {
    // Several cases show the same page.
    let _writing = tools::lock("browser")?;
    let page = tools::cache("browser")?.join(format!("{name}-{width}.html").replace(' ', "-"));
    std::fs::write(&page, results::report(result, &["-o", "/dev/null", "--html", "-"])?)?;
    browser.open(&page, width)?;
    Ok(std::fs::write(page.with_extension("png"), browser.screenshot()?)?)
}

fn expect(browser: &mut Chromium, expression: &str, expected: Value) -> Result<()> {
    let seen = browser.evaluate(expression)?;
    ensure!(seen == expected, "{expression} is {seen}, expected {expected}");
    Ok(())
}

/// Checks a property of each element that a selector finds.
fn expect_all(
    browser: &mut Chromium,
    selector: &str,
    property: &str,
    expected: Value,
) -> Result<()> {
    expect(
        browser,
        &format!("[...document.querySelectorAll('{selector}')].map(e => e.{property})"),
        expected,
    )
}

fn is_inert(browser: &mut Chromium) -> Result<()> {
    expect_all(browser, "script, img", "outerHTML", json!([]))?;
    expect(browser, &format!("document.body.innerText.includes('{MARKUP}')"), json!(true))?;
    let requests = browser.reported("Network.requestWillBeSent");
    let urls = requests.iter().filter_map(|request| request["request"]["url"].as_str());
    let urls: Vec<_> = urls.filter(|url| !url.starts_with("data:")).collect();
    ensure!(urls.len() == 1, "the page asked for more than itself: {urls:?}");
    let complaints = browser.reported("Log.entryAdded");
    ensure!(complaints.is_empty(), "the browser complained: {complaints:?}");
    Ok(())
}

fn leads_to_plots(browser: &mut Chromium) -> Result<()> {
    expect_all(browser, ".grid thead th", "innerText", json!(["fixed1", "pmc0", "pmc1"]))?;
    expect_all(browser, ".grid .fail", "parentElement.cellIndex", json!([3]))?;
    browser.evaluate("document.querySelector('.grid .fail').click()")?;
    expect_all(browser, ":target h3", "innerText", json!(["fail branches on pmc1"]))?;
    expect_all(browser, ":target svg", "querySelectorAll('circle').length", json!([10, 10]))?;
    expect_all(browser, ":target svg", "clientWidth > 250", json!([true, true]))?;
    expect_all(browser, ":target .legend > span", "innerText[0]", json!(["b", "f", "e"]))
}

fn shows_bad_counter_first(browser: &mut Chromium) -> Result<()> {
    let diagnosis = "pmc2 counts 2.000 times the other counters on cpu137.";
    expect_all(browser, ".diagnosis", "innerText", json!([diagnosis]))?;
    let first_screen = ".diagnosis, .first h3, .evidence, .grid .fail";
    let is_in_view = "getBoundingClientRect().bottom < 768";
    expect_all(browser, first_screen, is_in_view, json!([true, true, true, true]))
}

fn shows_tree_and_chart(browser: &mut Chromium) -> Result<()> {
    expect_all(
        browser,
        ".tree .crossed .name",
        "innerText",
        json!(["frontend_bound", "fetch_latency"]),
    )?;
    expect_all(browser, ".tree .name", "style.paddingLeft", json!(["0px", "18px", "0px"]))?;
    expect_all(browser, ".tree code", "innerText.startsWith('perf record')", json!([true, true]))?;
    // Three metrics, one of them in two pieces; 10 and 5 intervals over the threshold.
    let first_chart = ".card:first-child svg";
    expect_all(
        browser,
        first_chart,
        r#"querySelectorAll('polyline[stroke-width="8"]').length"#,
        json!([4]),
    )?;
    expect_all(browser, first_chart, "querySelectorAll('circle').length", json!([15]))
}

fn shows_heat_map(browser: &mut Chromium) -> Result<()> {
    let all = |selector| format!("document.querySelectorAll('{selector}')");
    expect(browser, &(all(".heat tbody tr") + ".length"), json!(1600))?;
    expect(browser, &(all(".heat .verdict") + "[399].textContent"), json!("fail"))?;
    expect(browser, &(all(".heat .unrun") + ".length"), json!(800))?;
    expect(browser, &(all(".heat") + "[0].offsetWidth <= document.body.clientWidth"), json!(true))?;
    browser.evaluate(&(all(".heat a") + "[0].click()"))?;
    expect_all(browser, ":target", "innerText.includes('NUMBER_5,')", json!([true]))
}
