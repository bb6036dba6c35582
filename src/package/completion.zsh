#compdef perf-prof
# SPDX-License-Identifier: GPL-2.0
# zsh completion for perf-prof, which itself knows the answers.

local -a answer
answer=(${(f)"$($words[1] --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
case $answer[1] in
:files) _files ;;
:folders) _files -/ ;;
:command*)
	local -i before=$((${answer[1]#:command } + 1))
	shift before words
	((CURRENT -= before))
	_normal
	;;
*)
	answer=(${${answer//:/\\:}/$'\t'/:})
	_describe perf-prof answer
	;;
esac
