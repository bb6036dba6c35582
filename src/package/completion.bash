#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# bash completion for perf-prof, which itself knows the answers.
# shellcheck disable=SC2034

_perf_prof() {
	local cur prev words cword answer
	_init_completion -n : || return
	answer=$("${words[0]}" --complete "${words[@]:1:cword}" 2>/dev/null)
	case $answer in
	:files) _filedir ;;
	:folders) _filedir -d ;;
	:command*)
		# COMP_WORDS is split at colons too, so the command's place there is found by its name.
		local first=$((${answer#:command } + 1)) offset=$COMP_CWORD
		while ((offset > 1)) && [[ ${COMP_WORDS[offset]} != "${words[first]}" ]]; do
			offset=$((offset - 1))
		done
		_command_offset "$offset"
		;;
	*)
		mapfile -t COMPREPLY < <(cut -f1 <<<"$answer" | grep .)
		__ltrim_colon_completions "$cur"
		;;
	esac
}
complete -F _perf_prof perf-prof
