#!/bin/sh
# Has the browser run a local page's script, and prints the result. Every host name fails to resolve.
set -eu
cd "$(mktemp -d -p .)"
cat >page.html <<'END'
<p></p><script>
let sum = 0;
for (let round = 0; round < 200; round++) {
  const list = document.body.appendChild(document.createElement("ul"));
  for (let row = 0; row < 100; row++) list.appendChild(document.createElement("li")).textContent = row * round;
  sum += list.textContent.length + (list.offsetHeight > 0);
  list.remove();
}
document.querySelector("p").textContent = "sum " + sum;
</script>
END
HOME=$PWD chromium --headless --disable-gpu --disable-background-networking --disable-component-update \
  --no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=profile "$@" \
  --dump-dom "file://$PWD/page.html" 2>chromium.log | grep -o '<p>sum [0-9]*'
