//! Splits a command or a section's name into words, as the AWS CLI does.
//!
//! The crates for this follow the shell, and would drop all that follows a `#`.

/// Quotes group, and a backslash escapes. `None` if a quote or an escape is left open.
pub(super) fn split(text: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None, ' ' | '\t' | '\n') => words.extend(word.take()),
            (None, '\'' | '"') => (quote, word) = (Some(character), Some(word.unwrap_or_default())),
            (Some(open), _) if character == open => quote = None,
            (None | Some('"'), '\\') => {
                let (escaped, word) = (characters.next()?, word.get_or_insert_default());
                if quote.is_some() && !matches!(escaped, '"' | '\\') {
                    word.push('\\');
                }
                word.push(escaped);
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
