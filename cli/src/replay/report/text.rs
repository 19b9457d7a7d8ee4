//! The summary for a terminal.

use std::io::{self, Write};

use super::tables::{self, Align};
use crate::replay::summary::Summary;

pub fn write(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{} to {}", summary.from, summary.to)?;
    for (name, text) in tables::reading(summary) {
        writeln!(out, "{name}: {text}")?;
    }
    writeln!(out)?;
    let totals = tables::totals(summary)
        .into_iter()
        .map(|(name, count, remark)| vec![name.into(), count, remark]);
    grid(&[Align::Left, Align::Right, Align::Left], &totals.collect::<Vec<_>>(), out)?;
    for mut table in tables::tables(summary) {
        writeln!(out, "\n{}", table.title)?;
        let (names, aligns): (Vec<_>, Vec<_>) =
            table.columns.iter().map(|&(name, align)| (name.into(), align)).unzip();
        table.rows.insert(0, names);
        grid(&aligns, &table.rows, out)?;
    }
    Ok(())
}

fn grid(aligns: &[Align], rows: &[Vec<String>], out: &mut impl Write) -> io::Result<()> {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..aligns.len()).map(width).collect();
    for row in rows {
        let cells =
            row.iter().zip(aligns).zip(&widths).map(|((cell, align), &width)| match align {
                Align::Left => format!("  {cell:<width$}"),
                Align::Right => format!("  {cell:>width$}"),
            });
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}
