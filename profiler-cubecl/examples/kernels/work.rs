//! Two kernels whose cost the caller chooses, and the data that they work on.

use cubecl::client::Client;
use cubecl::prelude::*;
use cubecl::server::Handle;

const UNITS_PER_CUBE: u32 = 64;

#[cube(launch)]
fn add_ones(data: &mut [f32], rounds: u32) {
    let mut value = data[ABSOLUTE_POS];
    for _ in 0..rounds {
        value += 1.0;
    }
    data[ABSOLUTE_POS] = value;
}

#[cube(launch)]
fn double(data: &mut [f32]) {
    data[ABSOLUTE_POS] *= 2.0;
}

/// A vector on a device.
pub struct Vector {
    client: Client,
    handle: Handle,
    cubes: u32,
}

impl Vector {
    pub fn zeros(client: &Client, cubes: u32) -> Self {
        let zeros = vec![0.0; (cubes * UNITS_PER_CUBE) as usize];
        Self {
            client: client.clone(),
            handle: client.create_from_slice(f32::as_bytes(&zeros)),
            cubes,
        }
    }

    /// Adds `rounds` to each element, one at a time.
    pub fn add_ones(&self, rounds: u32) {
        add_ones::launch(
            &self.client,
            self.count(),
            CubeDim::new_1d(UNITS_PER_CUBE),
            self.arg(),
            rounds,
        );
    }

    pub fn double(&self) {
        double::launch(&self.client, self.count(), CubeDim::new_1d(UNITS_PER_CUBE), self.arg());
    }

    /// Waits for the device, and returns the last element.
    pub fn last(&self) -> f32 {
        let bytes = self.client.read_one_unchecked(self.handle.clone());
        f32::from_bytes(&bytes).last().copied().unwrap_or(f32::NAN)
    }

    fn count(&self) -> CubeCount {
        CubeCount::Static(self.cubes, 1, 1)
    }

    #[allow(unsafe_code, reason = "CubeCL has no safe way to pass a buffer")]
    fn arg(&self) -> BufferArg {
        // SAFETY: the buffer was made with this many elements.
        unsafe {
            BufferArg::from_raw_parts(self.handle.clone(), (self.cubes * UNITS_PER_CUBE) as usize)
        }
    }
}
