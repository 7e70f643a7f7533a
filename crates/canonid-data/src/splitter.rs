//! Assigning keys to piles, by nothing but the key and the salt.

use std::{collections::HashSet, str::FromStr};

use arrow_buffer::i256;
use canonid::{Id, Profile, Quoted, Writer};
use serde::Serialize;

use crate::{Error, Result};

/// The salt that is used unless another is given.
pub const DEFAULT_SALT: &str = "v1";

/// Ratios are compared as exact decimals with this many places, so `0.8` means what `80` means.
const PLACES: usize = 36;
const RATIO_RANGE: std::ops::RangeInclusive<f64> = 1e-18..=1e18;

/// Named piles and their shares, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ratios {
    names: Vec<String>,
    /// The first position past each pile, out of 2^32.
    ends: Vec<u64>,
}

impl Ratios {
    /// Piles whose shares are in proportion to these numbers.
    pub fn new(piles: impl IntoIterator<Item = (impl Into<String>, f64)>) -> Result<Self> {
        let (mut names, mut sums, mut total) = (Vec::<String>::new(), Vec::new(), i256::ZERO);
        for (name, ratio) in piles {
            let name = name.into();
            total += exact(ratio).ok_or_else(|| {
                Error::Refused(format!("the ratio of {} must be 0, or from 1e-18 to 1e18", Quoted::short(&name)))
            })?;
            names.push(name);
            sums.push(total);
        }
        let mut distinct = HashSet::new();
        if let Some(name) = names.iter().find(|name| !distinct.insert(*name)) {
            return Err(Error::Refused(format!("the pile {} is named twice", Quoted::short(name))));
        }
        if total == i256::ZERO {
            return Err(Error::Refused("at least one pile needs a ratio above 0".into()));
        }
        let end = |sum: i256| ((sum * i256::from_i128(1 << 32) + total - i256::ONE) / total).as_i128() as u64;
        Ok(Self { names, ends: sums.into_iter().map(end).collect() })
    }

    /// The piles' names, in order.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

/// The shortest decimal that gives `ratio` back, times 10^[`PLACES`].
fn exact(ratio: f64) -> Option<i256> {
    let text = (ratio == 0.0 || RATIO_RANGE.contains(&ratio)).then(|| ratio.abs().to_string())?;
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    i256::from_string(&format!("{whole}{fraction:0<PLACES$}"))
}

impl FromStr for Ratios {
    type Err = Error;

    /// Reads `train=80,dev=10,test=10`.
    fn from_str(text: &str) -> Result<Self> {
        let piles = text.split(',').map(|pile| {
            let (name, ratio) = pile.split_once('=')?;
            Some((name.trim(), ratio.trim().trim_end_matches('%').parse().ok()?))
        });
        let piles: Option<Vec<_>> = piles.collect();
        Self::new(piles.ok_or_else(|| Error::Refused("write the ratios like train=80,dev=10,test=10".into()))?)
    }
}

/// Assigns each key to a pile, the same one on every machine and whatever other keys there are.
#[derive(Clone, Debug)]
pub struct Splitter {
    ratios: Ratios,
    salt: String,
}

impl Splitter {
    /// Another salt gives another, independent split.
    pub fn new(ratios: Ratios, salt: &str) -> Self {
        Self { ratios, salt: salt.to_owned() }
    }

    /// The piles' names, in order.
    pub fn names(&self) -> &[String] {
        self.ratios.names()
    }

    /// The name of a key's pile.
    pub fn assign<T: Serialize + ?Sized>(&self, key: &T) -> canonid::Result<&str> {
        Ok(&self.names()[self.pile_of(|writer| writer.serialize(key))?])
    }

    /// The number of the pile of the key that `write` writes.
    pub fn pile_of(&self, write: impl FnOnce(&mut Writer) -> canonid::Result<()>) -> canonid::Result<usize> {
        Writer::with(Profile::Content, |writer| writer.id(|writer| self.wrap(writer, write)))
            .map(|id| self.pile_at(&id))
    }

    /// Writes the value whose ID is a key's position.
    #[inline]
    pub(crate) fn wrap(
        &self,
        writer: &mut Writer,
        write: impl FnOnce(&mut Writer) -> canonid::Result<()>,
    ) -> canonid::Result<()> {
        writer.uncounted(1, |writer| {
            writer.begin_array()?;
            writer.node(canonid::Node::new(br#""split-v1""#))?;
            writer.string(&*self.salt)?;
            write(writer)?;
            writer.end_array()
        })
    }

    #[inline]
    pub(crate) fn pile_at(&self, position: &Id) -> usize {
        let position = u64::from(u32::from_be_bytes(position.as_bytes().as_chunks().0[0]));
        self.ratios.ends.partition_point(|&end| end <= position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_on_a_boundary_goes_to_the_later_pile() {
        for (position, key) in [(0x6972_805f_u32, "q1".into()), (0x2c13_7dcc, serde_json::json!(7))] {
            for (below, pile) in [(position, "b"), (position + 1, "a")] {
                let ratios = Ratios::new([("a", below.into()), ("b", 2f64.powi(32) - f64::from(below))]).unwrap();
                assert_eq!(Splitter::new(ratios, DEFAULT_SALT).assign(&key).unwrap(), pile);
            }
        }
    }

    #[test]
    fn ratios_are_exact_decimals() {
        let ratios = |text: &str| text.parse::<Ratios>();
        assert_eq!(ratios("a=0.1,b=0.2,c=0.3").unwrap(), ratios("a=10, b=20, c=30").unwrap());
        assert_eq!(ratios("a=0,b=1,c=0").unwrap().ends, [0, 1 << 32, 1 << 32]);
        for bad in ["", "a", "a=x", "a=-1,b=2", "a=0", "a=nan", "a=inf", "a=1,a=2", "a=1e-30"] {
            assert!(ratios(bad).is_err(), "{bad}");
        }
    }
}
