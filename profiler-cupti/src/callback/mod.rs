//! The function that CUPTI calls, on the program's threads, around API calls and on changes to
//! resources. Nothing here calls CUDA, and a launch takes no lock and allocates nothing.

#![allow(unsafe_code, reason = "it reads what CUPTI passes through the C interface")]

mod call;
mod nvtx;
mod params;
mod resource;

use std::ffi::c_void;
use std::panic::catch_unwind;
use std::sync::OnceLock;

use kernscope_core::Name;
use kernscope_core::backend::Port;
use kernscope_core::program::foreign;
use kernscope_core::table::name;

pub use self::call::as_our_own;
use crate::api::{self, Api};
use crate::sys::Cupti;
use crate::sys::constants::*;

const API_DOMAINS: [u32; 2] = [CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API];
const _: () = assert!(API_DOMAINS[1] == API_DOMAINS[0] + 1, "a domain is an index");

struct Watched {
    api: Api,
    name: Name,
}

/// The callbacks that we watch, by this CUPTI's IDs.
pub struct Watchlist {
    port: Port,
    cupti: &'static Cupti,
    by_domain: [Vec<Option<Watched>>; 2],
}

static WATCHLIST: OnceLock<Watchlist> = OnceLock::new();

impl Watchlist {
    pub fn get(cupti: &'static Cupti, port: Port) -> &'static Self {
        let list = |domain| {
            let mut list = Vec::new();
            for (id, full_name) in cupti.callbacks(domain) {
                let name = || name::reserved(api::base_name(full_name));
                list.resize_with(id as usize, || None);
                list.push(api::classify(full_name).map(|api| Watched { api, name: name() }));
            }
            list
        };
        WATCHLIST.get_or_init(|| Self { port, cupti, by_domain: API_DOMAINS.map(list) })
    }

    fn apis(&self, for_graphs: bool) -> impl Iterator<Item = (u32, u32)> {
        API_DOMAINS.into_iter().zip(&self.by_domain).flat_map(move |(domain, list)| {
            let wanted = move |watched: &Watched| watched.api.role.builds_graphs() == for_graphs;
            let ids = (0..).zip(list).filter(move |(_, entry)| entry.as_ref().is_some_and(wanted));
            ids.map(move |(id, _)| (domain, id))
        })
    }

    /// The callbacks that keep track of graphs, streams and contexts.
    pub fn metadata(&self) -> impl Iterator<Item = (u32, u32)> {
        let resources = resource::IDS.map(|id| (CUPTI_CB_DOMAIN_RESOURCE, id));
        // XLA builds its graphs inside the ranges that name its ops.
        let ranges = nvtx::IDS.map(|id| (CUPTI_CB_DOMAIN_NVTX, id));
        resources.into_iter().chain(ranges).chain(self.apis(true))
    }

    /// The callbacks that only a recording needs.
    pub fn recording(&self) -> impl Iterator<Item = (u32, u32)> {
        self.apis(false)
    }
}

/// Says whether launches are being recorded, here and to the runtimes that run on CUDA.
pub fn set_recording(recording: bool) {
    call::set_recording(recording);
    foreign::set_cupti_running(recording);
}

/// # Safety
///
/// `data` is what CUPTI passes for this domain and ID.
pub unsafe extern "C" fn on_callback(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    let _ = catch_unwind(|| {
        let Some(list) = WATCHLIST.get() else { return };
        if data.is_null() || kernscope_core::is_forked_child() {
            return;
        }
        let Some(of_domain) = list.by_domain.get(domain.wrapping_sub(API_DOMAINS[0]) as usize)
        else {
            return match domain {
                // SAFETY: this domain's data is a `CUpti_ResourceData`.
                CUPTI_CB_DOMAIN_RESOURCE => unsafe { resource::changed(list.cupti, id, data) },
                // SAFETY: this domain's data is a `CUpti_NvtxData`.
                CUPTI_CB_DOMAIN_NVTX => unsafe { nvtx::forward(id, data) },
                _ => {}
            };
        };
        if let Some(Some(watched)) = of_domain.get(id as usize) {
            // SAFETY: these domains' data is a `CUpti_CallbackData`, of the function with this ID.
            let call = unsafe { params::ApiCall::new(data, watched.api) };
            call::at_boundary(list, watched, domain << 16 | id, call);
        }
    });
}
