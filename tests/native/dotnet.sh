# shellcheck shell=bash
# Puts a .NET SDK on the PATH. Source it after tests/outside.sh.

if ! command -v dotnet >/dev/null; then
    conda_packages dotnet-8 dotnet-sdk=8
    export DOTNET_ROOT=${tools:?}/dotnet-8/lib/dotnet
    PATH=$DOTNET_ROOT:$PATH
fi
# It reports nothing, asks for no updates, and leaves no build server running.
export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 DOTNET_NOLOGO=1 NuGetAudit=false
export DOTNET_GENERATE_ASPNET_CERTIFICATE=false NUGET_CERT_REVOCATION_MODE=offline
export MSBUILDDISABLENODEREUSE=1 UseSharedCompilation=false DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
