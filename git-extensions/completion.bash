
complete -r gitconfer
complete -F _gitconfer -o bashdefault -o default git-confer

# Git's own completion calls this for `git confer <TAB>`.
_git_confer() {
	local at=1
	while [ "$at" -lt "$cword" ] && [ "${words[at]}" != confer ]; do at=$((at + 1)); done
	local COMP_WORDS=(git-confer "${words[@]:at+1}") COMP_CWORD=$((cword - at))
	_gitconfer git-confer "$cur" "${COMP_WORDS[COMP_CWORD - 1]}"
	# Git's completion has turned off the space after a whole word.
	COMPREPLY=("${COMPREPLY[@]/%/ }")
}
