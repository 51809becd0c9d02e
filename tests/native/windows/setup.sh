# shellcheck shell=bash
# Lets cargo link for Windows, and Wine run the result. Source it after tests/outside.sh, in the
# checkout's top folder.

windows=x86_64-pc-windows-msvc
windows_tools=${tools:?}/windows
mkdir -p "$windows_tools"
debian_packages x86_64-w64-mingw32-gcc=gcc-mingw-w64-x86-64-win32 wine=wine wine=wine64

export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_LINKER=$PWD/tests/native/windows/link
if [[ ! -d $(rustc --print target-libdir --target $windows) ]]; then
    # conda-forge repackages the official build, so it suits the compiler of the same version.
    rust_version=$(rustc --version | cut -d' ' -f2)
    conda_packages "windows/std-$rust_version" --no-deps "rust-std-$windows=$rust_version"
    export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS=--sysroot=$windows_tools/std-$rust_version
fi
# lld writes archives as Microsoft's tool does.
printf '#!/bin/sh\nexec "%s" -flavor link /lib "$@"\n' "$(rustc --print target-libdir)/../bin/rust-lld" >"$windows_tools/llvm-lib"
chmod +x "$windows_tools/llvm-lib"
export CC_x86_64_pc_windows_msvc=x86_64-w64-mingw32-gcc AR_x86_64_pc_windows_msvc=$windows_tools/llvm-lib
export CFLAGS_x86_64_pc_windows_msvc=-D_UCRT WINDOWS_RUNTIME=$windows_tools/runtime.o
x86_64-w64-mingw32-gcc -c tests/native/windows/runtime.s -o "$WINDOWS_RUNTIME"
x86_64-w64-mingw32-gcc -shared tests/native/windows/bcryptprimitives.c -o "$windows_tools/bcryptprimitives.dll"

# The overrides keep Wine from offering to download Mono and Gecko.
export WINEPREFIX=$windows_tools/wine WINEPATH=$windows_tools WINEDEBUG=-all,err+module WINEDLLOVERRIDES=mscoree,mshtml=
