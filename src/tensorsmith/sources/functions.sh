# shellcheck shell=bash
# What exported scripts use to fetch, unpack and patch. Some are called in conditions, where `set -e` is
# off, so each checks its own commands. Those that fetch a file print its path.

# ts_has_sha256 FILE SHA256: does the file exist, with that hash (any, if it is empty)?
ts_has_sha256() {
  [ -f "$1" ] && { [ -z "$2" ] || [ "$(sha256sum < "$1")" = "$2  -" ]; }
}

# ts_addresses URL: where to ask for it, given the mirrors in TENSORSMITH_MIRROR.
ts_addresses() (
  set -f
  IFS=,
  for mirror in ${TENSORSMITH_MIRROR:-direct}; do
    [[ $mirror != /* ]] || mirror=file://${mirror// /%20}
    if [[ $mirror == direct || $1 != http* ]]; then echo "$1"; else echo "${mirror%/}/${1#*://}"; fi
  done
)

# ts_download URL [SHA256]
ts_download() (
  sha256=${2:-}
  name=$(basename -- "${1%%\?*}")
  file=$TS_CACHE/downloads/${sha256:-$(printf %s "$1" | sha256sum | cut -c1-32)}/$name
  ts_has_sha256 "$file" "$sha256" && echo "$file" && exit
  mkdir -p "$(dirname "$file")" || exit
  while read -r address; do
    for resume in - 0; do
      [[ $resume == - && -n $sha256 ]] || rm -f "$file.part"
      curl -fsSL --retry 3 --connect-timeout 30 -C "$resume" -o "$file.part" "$address" || continue
      ts_has_sha256 "$file.part" "$sha256" && mv "$file.part" "$file" && echo "$file" && exit
      echo "$name does not have the sha256 $sha256" >&2
    done
  done < <(ts_addresses "$1")
  exit 1
)

# ts_git_archive REPOSITORY REF: the files of one commit, as an archive.
ts_git_archive() (
  export GIT_DIR GIT_TERMINAL_PROMPT=0
  GIT_DIR=$TS_WORK/git/$(printf %s "$1 $2" | sha256sum | cut -c1-32)
  mkdir -p "$GIT_DIR" && git init -q --bare && mkdir -p "$GIT_DIR/info" || exit
  echo '* -export-ignore -export-subst' > "$GIT_DIR/info/attributes"
  while read -r address; do
    if git fetch -q --depth=1 -- "$address" "$2"; then
      commit=FETCH_HEAD
    elif git fetch -q --tags -- "$address" '+refs/heads/*:refs/heads/*'; then
      commit=$2
    else
      continue
    fi
    git archive --prefix=tree/ -o "$GIT_DIR/tree.tar" "$commit" && echo "$GIT_DIR/tree.tar" && exit
  done < <(ts_addresses "$1")
  exit 1
)

# ts_unpack ARCHIVE FOLDER [STRIP [TAR_OPTION]]: replace the folder. STRIP drops leading folders; by
# default, one that holds everything.
ts_unpack() (
  shopt -s dotglob nullglob
  rm -rf "${2:?}" "$2.new" && mkdir -p "$2.new" || exit
  if [ "$(head -c 2 "$1" | tr -d '\0')" = PK ]; then
    python3 -c 'import os, sys, zipfile
z = zipfile.ZipFile(sys.argv[1])
for i in z.infolist(): os.chmod(z.extract(i, sys.argv[2]), 0o755 if i.is_dir() or i.external_attr >> 16 & 0o100 else 0o644)' "$1" "$2.new" || exit
  else
    (cd "$2.new" && tar -x --no-same-owner "${4:---touch}" --force-local -f "$1") || exit
  fi
  top=$2.new
  strip=${3:-auto}
  while inside=("$top"/*) && [[ $strip != 0 && ${#inside[@]} == 1 && -d ${inside[0]} ]]; do
    top=${inside[0]}
    if [ "$strip" = auto ]; then strip=0; else strip=$((strip - 1)); fi
  done
  [[ $strip == auto || $strip == 0 ]] || { echo "$1 lacks the leading folders to drop" >&2 && exit 1; }
  mv "$top" "$2" && rm -rf "$2.new"
)

# ts_copy_tree FOLDER_OR_ARCHIVE FOLDER: replace the folder with a writable copy that has no links.
ts_copy_tree() (
  [ -d "$1" ] || { ts_unpack "$1" "$2"; exit; }
  set -o pipefail
  rm -rf "${2:?}" && mkdir -p "$2" "$TS_CACHE" && cd "$1" || exit
  find -L . \( -name .git -o -path './bazel-*' -o -name .tf_configure.bazelrc -o -samefile "$TS_CACHE" \) -prune -o -type f -print0 |
    tar -c --dereference --hard-dereference --mode=u+w --null -T - | (cd "$2" && tar -x --touch --no-same-owner)
)

# ts_patch FOLDER PATCH STRIP FUZZ: apply a patch once, unless the folder already has its changes.
ts_patch() (
  applied=$1/.tensorsmith-patches/$(sha256sum < "$2" | cut -c1-64)
  [ -e "$applied" ] && exit
  grep -qE '^(@@ -[0-9]|diff --git |\*{15})' "$2" || { echo "$2 is not a patch" >&2 && exit 1; }
  command=(patch -d "$1" "-p$3" "--fuzz=$4" --force --no-backup-if-mismatch -i "$2")
  if "${command[@]}" --dry-run; then
    "${command[@]}" --silent || exit
  else
    "${command[@]}" --dry-run --reverse --fuzz=0 --silent || exit
  fi
  mkdir -p "$1/.tensorsmith-patches" && : > "$applied"
)

# ts_start_dependencies TEXT: empty DEPS, and begin with that text the settings that `cmake -C` reads.
ts_start_dependencies() {
  rm -rf "${TS_DEPS:?}" && mkdir -p "$TS_DEPS" && printf '%s\n' "$1" > "$TS_DEPS/sources.cmake"
}

# ts_add_pins SKIP FILE...: fetch into DEPS what the CMake files pin and is not there yet.
ts_add_pins() (
  pins=$(ts_pins "${@:2}") || exit
  while read -r name url ref sha256 how; do
    [[ -n $name && " $1 " != *" $name "* && ! -e $TS_DEPS/$name ]] || continue
    if [ "$ref" = - ]; then
      file=$(ts_download "$url" "${sha256#-}")
    else
      file=$(ts_git_archive "$url" "$ref")
    fi || exit
    ts_unpack "$file" "$TS_DEPS/$name" && ts_declare "$name" "$how" || exit
  done <<< "$pins"
)

# ts_declare NAME [variable]: tell CMake, through DEPS/sources.cmake, where a dependency is.
ts_declare() (
  setting=FETCHCONTENT_SOURCE_DIR_${1^^}
  [ "${2:-}" != variable ] || setting=${1^^}_SOURCE_DIR
  echo "set($setting \"\${CMAKE_CURRENT_LIST_DIR}/$1\" CACHE PATH \"\" FORCE)" >> "$TS_DEPS/sources.cmake"
)

# ts_debian_mirror: TENSORSMITH_DEBIAN_MIRROR, else the Debian mirror in this machine's apt sources.
# shellcheck disable=SC2016
ts_debian_mirror() (
  {
    echo "${TENSORSMITH_DEBIAN_MIRROR:-}"
    command -v apt-get > /dev/null || exit 0
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian'
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
      awk '$2 ~ /^(buster|bullseye|bookworm|trixie|forky|duke|sid|(old|un)*stable|testing)(-updates)?$/ {
        if ($2 ~ /-updates/) print $1; else others = others $1 "\n" } END { print others }'
  } | awk 'NF && !found++; END { exit !found }' && exit
  echo "No Debian mirror is known; set TENSORSMITH_DEBIAN_MIRROR." >&2
  exit 1
)

# ts_debian_file SHA256 PATH SHA1 DATE: a file of Debian's archive, from the first place that has it.
ts_debian_file() (
  for file in "$TS_CACHE/downloads/$1"/*; do ts_has_sha256 "$file" "$1" && echo "$file" && exit; done
  set -f
  file=$TS_CACHE/downloads/$1/${2##*/}
  mkdir -p "${file%/*}" || exit
  tried=
  for mirror in "${TENSORSMITH_DEBIAN_MIRROR:-}" "$(TENSORSMITH_DEBIAN_MIRROR='' ts_debian_mirror 2> /dev/null)"; do
    [ -n "$mirror" ] || continue
    [[ $mirror != /* ]] || mirror=file://${mirror// /%20}
    tried+=" ${mirror##*@}"
    if [[ -x /usr/lib/apt/apt-helper && $mirror != file:* && $mirror != *@* ]]; then
      rm -f "$file"
      /usr/lib/apt/apt-helper -qq download-file "${mirror%/}/$2" "$file" "SHA256:$1" >&2 && echo "$file" && exit
    else
      TENSORSMITH_MIRROR=direct ts_download "${mirror%/}/$2" "$1" && exit
    fi
  done
  for url in ${TS_DEBIAN_ARCHIVES:-}; do
    [[ (-n $3 || $url != *'{sha1}'*) && (-n $4 || $url != *'{date}'*) ]] || continue
    url=${url//'{path}'/$2} && url=${url//'{name}'/${2##*/}} && url=${url//'{sha1}'/$3} && url=${url//'{date}'/$4}
    tried+=" $url"
    ts_download "$url" "$1" && exit
  done
  echo "Cannot download ${2##*/}. Tried:$tried. Set TENSORSMITH_DEBIAN_MIRROR, or put it at $file." >&2
  exit 1
)

# ts_unpack_pinned_debs FOLDER [SHA256 PATH DATE]...: fetch Debian packages and unpack them, without dpkg.
ts_unpack_pinned_debs() (
  folder=$1
  mkdir -p "$folder" "$TS_WORK" || exit
  while shift && [ $# -gt 0 ]; do
    file=$(ts_debian_file "$1" "$2" "" "$3") && shift 2 || exit
    python3 -c 'import sys
deb = open(sys.argv[1], "rb")
size = len("!<arch>\n")
while True:
    deb.seek(size + size % 2, 1)
    header = deb.read(60)
    size = int(header[48:58])
    if header.startswith(b"data.tar"): break
sys.stdout.buffer.write(deb.read(size))' "$file" > "$TS_WORK/deb-data" || exit
    (cd "$folder" && tar -x --no-same-owner --keep-directory-symlink --force-local -f "$TS_WORK/deb-data") || exit
  done
  rm -f "$TS_WORK/deb-data" && ts_relative_links "$folder"
)

# ts_relative_links FOLDER: make absolute links relative, or they would lead to this machine's own files.
ts_relative_links() (
  while IFS= read -r -d '' link; do
    ln -sfn "$(realpath -ms --relative-to="$(dirname "$link")" "$1$(readlink "$link")")" "$link" || exit
  done < <(find "$1" -type l -lname '/*' -print0)
)

# ts_apt SUITE ARCHITECTURE COMPONENTS PINNED PROGRAM ARGUMENT...: run apt on private lists, without root.
# The architecture `source` stands for source packages. PINNED is yes where the caller checks a sha256.
ts_apt() (
  state=$TS_WORK/apt/$1-$2-${3// /-}-$4
  options=(-q -c "$state/apt.conf" "-oDir::Etc::SourceList=$state/sources.list" "-oDir::Etc::SourceParts=$state/none"
    "-oDir::Etc::Preferences=$state/status" "-oDir::Etc::PreferencesParts=$state/none" "-oDir::Cache=$state/cache"
    "-oDir::State::Lists=$state/lists" "-oDir::State::status=$state/status" -oDebug::NoLocking=true
    -oDir::Cache::pkgcache=pkgcache.bin -oAPT::Update::Error-Mode=any -oAcquire::Retries=3 -oAcquire::ForceHash=sha256)
  line="deb-src [target=Sources"
  if [ "$2" != source ]; then
    line="deb [target=Packages"
    options+=("-oAPT::Architecture=$2" "-oAPT::Architectures::=$2")
  fi
  [ "$4" != yes ] || line+=" trusted=yes"
  if [ ! -e "$state/updated" ]; then
    mirror=$(ts_debian_mirror) && mkdir -p "$state"/{lists/partial,cache/archives/partial,none} || exit
    echo "$line] $mirror $1 $3" > "$state/sources.list"
    printf '#clear APT::%s;\n' Update::{Pre-Invoke,Post-Invoke,Post-Invoke-Success} Architectures Default-Release > "$state/apt.conf"
    : > "$state/status"
    apt-get "${options[@]}" update >&2 && : > "$state/updated" || exit
  fi
  "$5" "${options[@]}" "${@:6}"
)

# ts_debian_source PACKAGE SHA256 SUITE...: the orig tarball with that hash.
ts_debian_source() (
  mkdir -p "$TS_CACHE/downloads/$2" && cd "$TS_CACHE/downloads/$2" || exit
  for suite in cached "${@:3}"; do
    if [ "$suite" != cached ]; then
      version=$(ts_apt "$suite" source main yes apt-cache showsrc --only-source "$1" |
        awk -v sha256="$2" '$1 == "Version:" { version = $2 } $1 == sha256 && !found++ { print version }')
      [ -n "$version" ] || continue
      ts_apt "$suite" source main yes apt-get source --download-only --tar-only --only-source "$1=$version" >&2 || continue
    fi
    for file in "$PWD"/*; do ts_has_sha256 "$file" "$2" && echo "$file" && exit; done
  done
  echo "Debian's source of $1 with the sha256 $2 could not be fetched." >&2
  exit 1
)

# ts_unpack_debs FOLDER SUITE ARCHITECTURE COMPONENTS download|install SKIP PACKAGE[@SHA256]...
# `install` takes the dependencies too, except those in SKIP. Nothing is installed.
ts_unpack_debs() (
  packages=("${@:7}")
  pinned=yes
  for package in "${packages[@]}"; do [[ $5 == download && $package == *@* ]] || pinned=no; done
  apt=(ts_apt "$2" "${3:-$(dpkg --print-architecture)}" "$4" "$pinned" apt-get)
  mkdir -p "$1" "$TS_WORK/debs" && cd "$TS_WORK/debs" || exit
  listing=$("${apt[@]}" "$5" --yes --no-install-recommends --print-uris -- "${packages[@]%@*}") || exit
  while read -r _ file _ sha256; do
    IFS=_ read -r name version _ <<< "$file"
    sha256=${sha256#SHA256:}
    [[ " $6 " != *" $name "* ]] || continue
    for package in "${packages[@]}"; do [[ $package != "$name"@* ]] || sha256=${package#*@}; done
    mkdir -p "$TS_CACHE/downloads/$sha256" && cd "$TS_CACHE/downloads/$sha256" || exit
    ts_has_sha256 "$file" "$sha256" || "${apt[@]}" download -- "$name=${version//%3a/:}" || exit
    ts_has_sha256 "$file" "$sha256" || { echo "$file does not have the sha256 $sha256" >&2 && exit 1; }
    dpkg-deb --extract "$file" "$1" || exit
  done < <(grep "^'" <<< "$listing")
  ts_relative_links "$1"
)
