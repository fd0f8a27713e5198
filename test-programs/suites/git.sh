#!/bin/sh
# Commits, merges, rebases, packs and clones, with the helpers and threads that those start.
set -eu
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.org GIT_AUTHOR_DATE='2020-01-01T00:00Z'
export GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.org GIT_COMMITTER_DATE='2020-01-01T00:00Z'
cd "$(mktemp -d -p .)"
git init -q -b main first
cd first
printf '#!/bin/sh\necho hooked >>.git/hook.log\n' >.git/hooks/pre-commit
chmod +x .git/hooks/pre-commit
for step in $(seq 30); do
  seq "$((step * 100))" | tee "$((step % 7)).txt" >"only-$step.txt"
  git add . && git commit -qm "step $step"
done
git checkout -qb side HEAD~10
echo side >side.txt && git add . && git commit -qm side
git rebase -q main && git checkout -q main && git merge -q --no-ff side -m merge
git bisect start HEAD HEAD~20 >/dev/null && git bisect run test ! -e only-17.txt | grep 'first bad commit'
git bisect reset >/dev/null 2>&1
git gc -q --aggressive && git fsck --strict
git clone -q --no-local . ../second
git -C ../second log -p | cksum
git grep --threads 4 -c 99 | cksum
git blame 3.txt | cksum
wc -l <.git/hook.log
