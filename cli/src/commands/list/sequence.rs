//! The number that the server appends to the name of a sequential node.

/// A name that ends in a signed 32-bit number, which the server writes as `%010d`.
#[derive(Debug, PartialEq, Eq)]
pub struct Sequential<'a> {
    pub prefix: &'a str,
    pub number: i32,
}

impl<'a> Sequential<'a> {
    /// A hyphen after a letter or digit is taken to end the prefix, as in `lock-`, and not for a minus sign.
    pub fn parse(name: &'a str) -> Option<Self> {
        let ending = |width: usize| {
            let (prefix, digits) = name.split_at_checked(name.len().checked_sub(width)?)?;
            let number: i32 = digits.parse().ok()?;
            let is_hyphen = number < 0 && number != i32::MIN && prefix.ends_with(char::is_alphanumeric);
            (!is_hyphen && format!("{number:010}") == digits).then_some(Self { prefix, number })
        };
        ending(11).or_else(|| ending(10))
    }

    /// Sorts negative numbers last, since they come after the counter has overflowed. Other names follow them.
    pub fn rank(name: &str) -> u64 {
        Sequential::parse(name).map_or(u64::MAX, |name| name.number.cast_unsigned().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_is_told_from_a_hyphen() {
        for (prefix, number) in
            [("", 0), ("lock-", 7), ("lock-", i32::MAX), ("lock-", -1), ("a--", 7), ("é", 1)]
                .into_iter()
                .chain([("lock-", i32::MIN), ("__lock__", -i32::MAX), ("n", i32::MIN), ("9", 1_000_000_000)])
        {
            assert_eq!(
                Sequential::parse(&format!("{prefix}{number:010}")),
                Some(Sequential { prefix, number })
            );
        }
        for name in ["", "lock-7", "日本語日本語", "job-123456789", "a+000000001", "9999999999"] {
            assert_eq!(Sequential::parse(name), None, "{name}");
        }
    }
}
