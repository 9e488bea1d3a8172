#!/usr/bin/env bash
# The timeline's page: its types, its lint, and both of its forms in two real browsers.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

apt_install chromium firefox-esr fonts-dejavu-core
# Later versions of Playwright send a BiDi command that Firefox ESR does not have.
npm_install viewer oxlint@1.99.0 playwright-core@1.64.1 typescript@5.9.3
modules=$TOOLS/viewer/node_modules

"$modules/.bin/tsc" --project tools/viewer/page
"$modules/.bin/oxlint" --deny-warnings --config tools/viewer/page/.oxlintrc.json \
  tools/viewer/page tests/viewer/browser

KERNSCOPE_TEST_CHROMIUM=$(command -v chromium)
KERNSCOPE_TEST_FIREFOX=$(command -v firefox-esr)
export KERNSCOPE_TEST_CHROMIUM KERNSCOPE_TEST_FIREFOX KERNSCOPE_TEST_NODE_MODULES=$modules
cargo test --test viewer -- --ignored
