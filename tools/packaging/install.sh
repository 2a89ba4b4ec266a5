#!/bin/bash
# Installs or uninstalls, for the make targets of those names, which give it the folders in the
# environment. Both walk the same list of files.
set -euo pipefail
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"

(($# == 3)) || usage "install|uninstall BUILD VERSION"
action=$1 build=$2 version=$3
destdir=${DESTDIR:-}
here=$(dirname "$0")

# These end up in unit files and in the pkg-config file, which each have their own quoting.
for name in PREFIX LIBDIR UNITDIR SYSCONFDIR; do
    [[ ${!name} =~ ^/[[:alnum:]/._+@-]*$ ]] ||
        fail "$name must be an absolute path of letters, digits and /._+@-, not '${!name}'"
done
# shellcheck disable=SC2153 # they come from make
prefix=${PREFIX%/} libdir=${LIBDIR%/} sysconfdir=${SYSCONFDIR%/}

# put MODE PATH COMMAND...: the file holds what the command prints. Renaming it into place lets
# running programs keep the file that they started from.
put() {
    local mode=$1 path=$destdir$2
    shift 2
    if [[ $action == uninstall ]]; then
        rm -f -- "$path"
        return
    fi
    mkdir -p -- "${path%/*}"
    "$@" >"$path.new" || { rm -f -- "$path.new" && fail "could not write $path"; }
    chmod "$mode" -- "$path.new"
    mv -f -- "$path.new" "$path"
}

# put_link PATH TARGET
put_link() {
    rm -f -- "$destdir$1"
    [[ $action == uninstall ]] || ln -s -- "$2" "$destdir$1"
}

# As put, for a file that is the operator's once it is edited.
put_settings() {
    local path=$destdir$2
    if [[ -e $path || -L $path ]] && ! "${@:3}" | cmp -s -- - "$path"; then
        say "Keeping your $path"
    elif [[ ! -e $path || $action == uninstall ]]; then
        put "$@"
    fi
}

# Files in systemd/ name the places that the Debian packages use.
relocated() {
    sed -E -e 's,/etc/millrace,\x01,g' \
        -e "s,/usr/(bin|lib|share/doc)/millrace,$prefix/\\1/millrace,g" \
        -e "s,\\x01,$sysconfdir/millrace,g" "$1"
}

# From the source, since uninstalling needs no build.
subcommands() {
    sed -n 's/^ *{"\([a-z]*\)", command_.*/\1/p' tools/main.c
}

# man_page PROGRAM_PATH [SUBCOMMAND]
man_page() {
    "$@" --help | awk -v version="$version" -v docs="$prefix/share/doc/millrace" \
        -v day="$(date -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}" +%F)" \
        -v command="${1##*/}${2:+ $2}" -f "$here/man-page.awk"
}

pkg_config_file() {
    local under_prefix=${libdir/#"$prefix"\//\$\{prefix\}/}
    sed -e "s,@PREFIX@,$prefix," -e "s,@LIBDIR@,$under_prefix," -e "s,@VERSION@,$version," \
        "$here/millrace.pc.in"
}

put_programs() {
    local program name manuals=$prefix/share/man/man1
    for program in "${programs[@]}"; do
        name=${program##*/}
        put 755 "$prefix/bin/$name" cat "$program"
        put 644 "$prefix/share/bash-completion/completions/$name" cat "$here/completion.bash"
        put 644 "$manuals/$name.1" man_page "$program"
    done
    put 755 "$prefix/lib/millrace/millrace-hdf5" cat "$build/bin/millrace-hdf5"
    for name in $(subcommands); do
        put 644 "$manuals/millrace-$name.1" man_page "$build/bin/millrace" "$name"
    done
}

# What was built decides, since make may not find CUDA again under sudo. One left by an earlier
# install would not fit this trainer.
put_cuda_back_end() {
    local built=$build/lib/libmillrace-cuda.so path=$prefix/lib/millrace/libmillrace-cuda.so
    if [[ -f $built ]]; then put 644 "$path" cat "$built"; else rm -f -- "$destdir$path"; fi
}

put_library() {
    put 644 "$libdir/libmillrace.so.0" cat "$build/lib/libmillrace.so.0"
    put_link "$libdir/libmillrace.so" libmillrace.so.0
    put 644 "$libdir/pkgconfig/millrace.pc" pkg_config_file
    put 644 "$prefix/include/millrace.h" cat client/millrace.h
}

put_service() {
    local file
    for file in systemd/*.service systemd/*.target; do
        put 644 "$UNITDIR/${file##*/}" relocated "$file"
    done
    put 644 "$prefix/lib/sysusers.d/millrace.conf" cat systemd/millrace.sysusers
    put_settings 644 "$sysconfdir/millrace/millrace.env" relocated systemd/millrace.env
}

put_spark_launcher() {
    local file
    for file in tools/spark/{,millrace_spark/}*.py; do
        put 644 "$prefix/share/millrace/${file#tools/}" cat "$file"
    done
}

put_manual() {
    local page
    for page in README.md CHANGELOG.md docs/*.md; do
        put 644 "$prefix/share/doc/millrace/$page" cat "$page"
    done
}

remove_empty_folders() {
    local folder
    for folder in "$prefix"/{lib/millrace,share/doc/millrace{/docs,}} "$sysconfdir/millrace" \
        "$prefix"/share/millrace{/spark{/millrace_spark,},}; do
        [[ ! -d $destdir$folder ]] || rmdir --ignore-fail-on-non-empty -- "$destdir$folder"
    done
}

programs=("$build"/bin/millrace{,-dispatcher,-worker,-trainer} tools/launch/millrace-launch)
umask 022
put_programs
put_cuda_back_end
put_library
put_service
put_spark_launcher
put_manual
[[ $action == install ]] || remove_empty_folders
if [[ ! $destdir && $(id -u) == 0 && $libdir =~ ^/usr(/local)?/lib ]]; then
    ldconfig
fi
say "Millrace $version is ${action}ed: $destdir$PREFIX"
