//! The parts of HTTP that the firmware's client leaves to its caller.

/// Splits a URL into its host, with any port, and the URL of the folder that it lies in.
pub fn host_and_folder(url: &str) -> Option<(&str, &str)> {
    let url = url.split(['?', '#']).next()?;
    let (authority, _) = url.split_once("://")?.1.split_once('/')?;
    Some((authority.rsplit('@').next()?, &url[..=url.rfind('/')?]))
}

/// Joins the chunks of a body at the start of `body` (RFC 9112, 7.1), and returns their length.
/// Returns `None`, and changes nothing, until the last chunk is there.
pub fn join_chunks(body: &mut [u8]) -> Option<usize> {
    let mut next = 0;
    while let Some(chunk) = Some(chunk_at(body, next)?).filter(|chunk| !chunk.is_empty()) {
        next = chunk.end + 2;
    }
    let (mut next, mut len) = (0, 0);
    while let Some(chunk) = chunk_at(body, next).filter(|chunk| !chunk.is_empty()) {
        body.copy_within(chunk.clone(), len);
        (next, len) = (chunk.end + 2, len + chunk.len());
    }
    Some(len)
}

/// Where the data lies of the chunk whose size is written at `start`.
fn chunk_at(body: &[u8], start: usize) -> Option<core::ops::Range<usize>> {
    let rest = body.get(start..)?;
    let line = &rest[..rest.iter().position(|&byte| byte == b'\n')?];
    let size = str::from_utf8(line).ok()?.split(';').next()?.trim();
    let data = start + line.len() + 1;
    let end = data.checked_add(usize::from_str_radix(size, 16).ok()?)?;
    (end <= body.len()).then_some(data..end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_folder_is_that_of_the_path_and_not_of_the_query() {
        let url = "https://boot.test:8443/fleet/ringfence.efi?from=a/b";
        assert_eq!(host_and_folder(url), Some(("boot.test:8443", "https://boot.test:8443/fleet/")));
        assert_eq!(host_and_folder("http://10.0.0.1"), None);
    }

    #[test]
    fn chunks_are_joined_only_once_all_have_come() {
        let whole = b"3\r\nabc\r\nA;note\r\n0\r\n3456789\r\n0\r\n";
        for len in 0..whole.len() {
            let mut part = whole[..len].to_vec();
            assert_eq!((join_chunks(&mut part), &part[..]), (None, &whole[..len]));
        }
        let mut body = *whole;
        assert_eq!(join_chunks(&mut body), Some(13));
        assert_eq!(&body[..13], b"abc0\r\n3456789");
    }
}
