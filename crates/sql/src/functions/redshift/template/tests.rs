use rand::prelude::*;

use super::number::NumberTemplate;
use super::teradata::{self, Rounding};
use super::time::TimeTemplate;
use crate::types::Type;
use crate::values::number::write_decimal;
use crate::values::time::{DAY, Zoned};

#[test]
fn what_a_template_writes_it_reads_back() {
    let mut random = StdRng::seed_from_u64(3);
    let times = [
        "YYYYMMDDHH24MISSUS",
        "FMDay FMDDth Month Y,YYY AD HH12:MI:SS.US am",
        "IYYY-IW-ID SSSS.US",
        "J HH24MISS US",
    ];
    for _ in 0..500 {
        let (micros, mut text) =
            (random.random_range(-700_000 * DAY..2_900_000 * DAY), String::new());
        let template = TimeTemplate::new(times.choose(&mut random).unwrap());
        template.write(Zoned::utc(micros), &mut text).unwrap();
        assert_eq!(template.read(&text, true).map(|(day, time)| day + time), Ok(micros), "{text}");

        let (unscaled, mut text) = (random.random_range(-999_999..=999_999_i128), String::new());
        let format =
            ["9G999D99", "FML0999.99PR", "9999.00MI", "S9999D99"].choose(&mut random).unwrap();
        let template = NumberTemplate::new(format).unwrap();
        template.write(&unscaled.into(), &Type::Decimal(6, 2), &mut text);
        assert_eq!(template.read(&text, 2), Ok(Some(unscaled)), "{text} by {format}");

        text.clear();
        write_decimal(&mut text, unscaled, 2);
        assert_eq!(
            teradata::read(&text, Some("Z(4).99"), 1, Rounding::Down),
            Ok(Some(unscaled / 10))
        );
    }
}

#[test]
fn any_mix_of_keywords_and_digits_is_read_or_refused() {
    let parts = Vec::from_iter(
        "9 0 999999999 1 . , D V S MI PR RN th FM FX YYYY Y,YYY CC BC MM Mon DDD IW IDDD WW J HH24 SSSS US PM \" \\ é ( ) - e {"
            .split(' ')
            .chain([" "]),
    );
    let (mut random, mut read) = (StdRng::seed_from_u64(4), 0);
    for _ in 0..5000 {
        let [format, text] = [(); 2].map(|()| {
            String::from_iter(
                (0..random.random_range(0..6)).map(|_| *parts.choose(&mut random).unwrap()),
            )
        });
        let (time, mut out) = (TimeTemplate::new(&format), String::new());
        time.write(Zoned::utc(random.random()), &mut out).unwrap();
        read += usize::from(time.read(&text, random.random()).is_ok());
        read += usize::from(teradata::read(&text, Some(&format), 2, Rounding::HalfEven).is_ok());
        if let Ok(number) = NumberTemplate::new(&format) {
            number.write(&f64::from_bits(random.random()).into(), &Type::Double, &mut out);
            number.write(&random.random::<i64>().into(), &Type::BigInt, &mut out);
            read += usize::from(number.read(&text, 3).is_ok());
        }
    }
    assert!(read > 1000, "{read}");
}
