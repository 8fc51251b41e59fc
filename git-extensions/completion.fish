# Fish 3.6.0 does not find the completions of a git extension by itself.
complete -c git -f -n '__fish_git_using_command confer' -a '(__fish_git_complete_custom_command confer)'
