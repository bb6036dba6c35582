#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Sourced by the scripts that unpack Debian's packages in the current folder, and install none.

apt=(-qq -o APT::Sandbox::User="$(id -un)")

# use_suite SUITES: points apt at another release on the machine's mirror, with a state of its own.
use_suite() {
	local mirror name
	# shellcheck disable=SC2016 # apt expands it
	mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
		awk -v own="$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" \
			'$1 == own && !found++ { print $2 }')
	mkdir -p apt/{lists,archives}/partial apt/parts
	touch apt/status
	for name in $1; do
		echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $name main"
	done >apt/sources.list
	apt+=(-o Dir::Etc::SourceList="$PWD/apt/sources.list" -o Dir::Etc::SourceParts="$PWD/apt/parts"
		-o Dir::State="$PWD/apt" -o Dir::State::status="$PWD/apt/status"
		-o Dir::Cache="$PWD/apt" -o Debug::NoLocking=1)
}

unpack() {
	local package
	for package in "$@"; do
		dpkg-deb -x "$package" root
		rm "$package"
	done
}
