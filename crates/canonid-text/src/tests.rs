//! The property tests once more, in a build where hashes collide all the time and every block and piece is tiny.

use icu_normalizer::properties::{CanonicalCombiningClassMap, CanonicalDecomposition, Decomposed};

use crate::{self as canonid_text, words::spelling::may_join_backward};

#[path = "../tests/text/properties.rs"]
mod properties;
#[path = "../tests/text/twin.rs"]
mod twin;

#[test]
fn knows_every_character_that_normalising_joins_to_the_one_before() {
    for character in '\0'..=char::MAX {
        if let Decomposed::Expansion(_, second) = CanonicalDecomposition::new().decompose(character) {
            assert!(may_join_backward(&second.to_string()), "{second:?}");
        }
        if CanonicalCombiningClassMap::new().get_u8(character) != 0 {
            assert!(may_join_backward(&character.to_string()), "{character:?}");
        }
    }
}
