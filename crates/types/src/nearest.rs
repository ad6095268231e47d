//! "Did you mean ...?"

/// The candidate that `name` is most likely a misspelling of, ignoring case. `None` when nothing is close.
pub fn nearest_name<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_uppercase();
    let length = name.chars().count();
    let tolerance = (length / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.chars().count().abs_diff(length) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_uppercase()), candidate))
        .filter(|&(distance, _)| distance <= tolerance && distance < length)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::nearest_name;

    #[test]
    fn suggests_only_close_names() {
        let columns = ["ID", "AMOUNT", "COUNTRY"];
        assert_eq!(nearest_name("ammount", columns), Some("AMOUNT"));
        assert_eq!(nearest_name("contury", columns), Some("COUNTRY"));
        assert_eq!(nearest_name("price", columns), None);
        assert_eq!(nearest_name("X", ["Y"]), None);
    }
}
