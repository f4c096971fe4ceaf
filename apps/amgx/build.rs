//! Names the library as AMGX's is named, and keeps it loaded: its threads outlive a `dlclose`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libamgxsh.so,-z,nodelete");
}
