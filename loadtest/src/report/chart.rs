//! The report as SVG: a panel of bars for each figure that is compared, with whiskers for the range of its rounds.

use super::{Report, number};

const MARGIN: usize = 16;
const ROW: usize = 24;
const BAR_WIDTH: usize = 420;
/// Generous for the font's mean, since SVG cannot size itself to its text.
const CHARACTER_WIDTH: usize = 7;

impl Report {
    pub fn chart(&self) -> String {
        let width_of = |text: &str| text.chars().count() * CHARACTER_WIDTH;
        let left = 2 * MARGIN + self.contenders.iter().map(|contender| width_of(&contender.name)).max().unwrap_or(0);
        let width = (left + BAR_WIDTH + 90).max(2 * MARGIN + width_of(&self.title).max(width_of(&self.machine)));
        let mut body = text(MARGIN, ROW, r#"font-weight="bold""#, &self.title);
        body += &text(MARGIN, 2 * ROW - 6, r##"fill="#57606a""##, &self.machine);
        let mut y = 2 * ROW;
        for metric in self.metrics().into_iter().filter(|metric| metric.is_compared()) {
            let figures = || self.contenders.iter().filter_map(|each| Some((&each.name, each.figures.get(&metric)?)));
            let longest = figures().map(|(_, figure)| figure.range().1).fold(f64::MIN_POSITIVE, f64::max);
            let x = |value: f64| left + (value / longest * BAR_WIDTH as f64) as usize;
            y += ROW + 8;
            body += &text(left, y, r#"font-weight="bold""#, metric.label());
            for (index, (name, figure)) in figures().enumerate() {
                y += ROW;
                let colour = if index == 0 { "#0969da" } else { "#afb8c1" };
                let (length, (low, high)) = (x(figure.median) - left, figure.range());
                body += &text(left - 8, y, r#"text-anchor="end""#, name);
                body += &format!(r#"<rect x="{left}" y="{}" width="{length}" height="18" fill="{colour}"/>"#, y - 14);
                body += &format!(r##"<path d="M{} {}H{}" stroke="#1f2328"/>"##, x(low), y - 5, x(high));
                body += &text(x(high) + 8, y, "", &number(figure.median));
            }
        }
        let height = y + ROW;
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
{body}</svg>"##
        )
    }
}

fn text(x: usize, y: usize, style: &str, content: &str) -> String {
    format!("<text x=\"{x}\" y=\"{y}\" {style}>{}</text>\n", content.replace('&', "&amp;").replace('<', "&lt;"))
}
