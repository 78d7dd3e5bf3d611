//! Which characters may reach a terminal as they are. The program includes this file too.

/// False for those that a terminal obeys, that reorder or break a line, or that hide in it.
pub fn is_printable(c: char) -> bool {
    let invisible = matches!(
        c,
        // Direction marks, embeddings, overrides and isolates; line and paragraph separators.
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{206f}'
        // Joiners, and hyphens, spaces and operators of no width.
        | '\u{ad}' | '\u{34f}' | '\u{180e}' | '\u{200b}'..='\u{200d}' | '\u{2060}'..='\u{2065}' | '\u{feff}'
        // Fillers.
        | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{3164}' | '\u{ffa0}'
        // Annotations and tags, and the layout of hieroglyphs, shorthand and music.
        | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e007f}'
        | '\u{13430}'..='\u{1343f}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
    );
    !invisible && !c.is_control()
}
