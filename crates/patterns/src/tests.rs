use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::Dialect::{Java, Joni, Pcre, Posix};
use crate::{Dialect, Error, Pattern};

fn matches(pattern: &str, dialect: Dialect, text: &str) -> Result<Vec<String>, Error> {
    let pattern = Pattern::compile(pattern, dialect)?;
    let (mut start, mut found, mut all) = (0, pattern.room(true), Vec::new());
    while pattern.find_next(text, &mut start, &mut found)? {
        all.push(text[found.range()].to_owned());
    }
    Ok(all)
}

#[test]
fn the_dialects_differ_in_escapes_and_classes() {
    for (pattern, text, java, joni) in [
        (r"\h", "h ", " ", "h"),
        (r"\p{Alpha}+", "né", "n", "né"),
        (r"\0101", "A\u{8}1", "A", "\u{8}1"),
        (r"a(?i)b|c", "C aC", "C,C", "aC"),
        (r"[0-9-_]+", "1-_", "1-_", "1,_"),
        (r"[\w-.]+", "a b", "a,b", "a b"),
        (r"\w+", "né", "n", "n"),
    ] {
        assert_eq!(matches(pattern, Java, text).unwrap().join(","), java, "{pattern}");
        assert_eq!(matches(pattern, Joni, text).unwrap().join(","), joni, "{pattern}");
    }
}

#[test]
fn posix_takes_the_longest_match_and_pcre_the_first() {
    for (pattern, text, posix, pcre) in [
        ("a|ab|abc", "abcab", "abc,ab", "a,a"),
        ("a?(ab)?", "ab", "ab,", "a,,"),
        ("[[a&&b]+", "[a&", "[a&", "[a&"),
        ("a.", "a\nab", "a\n,ab", "ab"),
        ("^.$", "a\nb", "a,b", ""),
    ] {
        assert_eq!(matches(pattern, Posix, text).unwrap().join(","), posix, "{pattern}");
        assert_eq!(matches(pattern, Pcre, text).unwrap().join(","), pcre, "{pattern}");
    }
    for pattern in ["a*?", "(?:a)", "(?=a)"] {
        assert!(matches(pattern, Posix, "a").is_err() && matches(pattern, Pcre, "a").is_ok());
    }
}

#[test]
fn nesting_past_the_limit_is_refused() {
    for pattern in ["(".repeat(100_000), "[".repeat(100_000), format!("a{}", "{1}".repeat(100_000))]
    {
        assert!(matches!(Pattern::compile(&pattern, Joni), Err(Error::Invalid(_))));
    }
}

/// An empty look-ahead changes no match, but takes the pattern to the engine that backtracks.
#[test]
fn both_engines_find_the_same() {
    let parts = Vec::from_iter(
        r"a b é - . \w \W \s [a-b] [^a] [\w-] [a\-z] []a] (a|b) (?:ab) (?i:A) ^ $ \b * + ? {2} {,2} | \Q.\E"
            .split(' '),
    );
    let (mut random, mut compared) = (StdRng::seed_from_u64(7), 0);
    for _ in 0..300 {
        let count = random.random_range(1..5);
        let pattern = String::from_iter(parts.choose_multiple(&mut random, count).copied());
        let text = String::from_iter(
            (0..8).filter_map(|_| ['a', 'b', 'é', '-', ' ', ']'].choose(&mut random)),
        );
        let both = [format!("(?:{pattern})"), format!("(?!!)(?:{pattern})")];
        if let [Ok(linear), Ok(backtracking)] = both.map(|pattern| matches(&pattern, Joni, &text)) {
            assert_eq!(linear, backtracking, "{pattern} in {text}");
            compared += 1;
        }
    }
    assert!(compared > 200, "{compared}");
}
