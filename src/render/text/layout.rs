//! Durations, counts, lists and tables.

/// Formats `secs` in its largest whole unit.
pub(crate) fn format_duration(secs: i64) -> String {
    match secs.max(0) {
        secs @ ..60 => format!("{secs}s"),
        secs @ ..3600 => format!("{}m", secs / 60),
        secs @ ..172_800 => format!("{}h", secs / 3600),
        secs => format!("{}d", secs / 86_400),
    }
}

pub(crate) fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn format_list(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Aligns columns, and omits those that are empty in every row.
pub(crate) fn format_table<const N: usize>(rows: &[[String; N]]) -> String {
    let measure_column = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(measure_column);
    let format_row = |row: &[String; N]| {
        let cells = row.iter().zip(widths).filter(|&(_, width)| width > 0);
        cells.map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(format_row).collect::<Vec<_>>().join("\n")
}
