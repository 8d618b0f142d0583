//! Values by request.

#![forbid(unsafe_code)]

use mortise_sdk::RequestId;

/// The numbers of requests are small, so they serve as indices.
pub struct Table<T>(Vec<Option<T>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Table<T> {
    #[inline(always)]
    pub fn entry(&mut self, id: RequestId) -> &mut Option<T> {
        if id.0 as usize >= self.0.len() {
            self.grow(id);
        }
        &mut self.0[id.0 as usize]
    }

    #[cold]
    fn grow(&mut self, id: RequestId) {
        self.0.resize_with(id.0 as usize + 1, || None);
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }
}
