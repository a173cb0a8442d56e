#!/usr/bin/env bash
# Install into a clean environment outside the checkout, and use the command there.
#   wheel   from a wheel built from the source distribution
#   git     from the last commit, by its URL
#   lowest  the wheel with the oldest dependencies that it allows, and the CPU runtime
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"$root/.venv/bin/python" -m venv env
install() { env/bin/pip install --quiet --no-compile "$@"; }
build() { "$root/.venv/bin/python" -m build --outdir dist "$root" >build.log 2>&1 || { cat build.log; exit 1; }; }

case ${1:-wheel} in
  wheel) build && install dist/*.whl ;;
  git) install "git+file://$root" ;;
  lowest)
    build
    env/bin/python - "$root/pyproject.toml" >lowest.txt <<'PYTHON'
import sys, tomllib
project = tomllib.load(open(sys.argv[1], "rb"))["project"]
for line in project["dependencies"] + project["optional-dependencies"]["parquet"]:
    if not line.startswith("onnxruntime-gpu"):
        print(line.partition(";")[0].replace(">=", "=="))
PYTHON
    install --requirement lowest.txt
    install --no-deps dist/*.whl
    ;;
  *) echo "usage: $0 wheel|git|lowest" >&2 && exit 2 ;;
esac

export AUDITOR_CACHE_DIR=$work/cache
package=$(env/bin/python -c 'import auditor; print(auditor.__path__[0])')
[[ $package == */env/* && -f $package/py.typed ]]
env/bin/auditor doctor
env/bin/auditor demo >demo.log
cp "$root/tests/fixtures/lenet5.onnx" "$root"/auditor/demo/{reference,test}.npz .
env/bin/auditor init lenet5.onnx --reference reference.npz --test test.npz
env/bin/auditor run lenet5.yaml --out out --format sarif \
  --set 'checks.attack={samples: 10}' --set 'checks.lipschitz={}' \
  --set 'gates=[{metric: performance.accuracy, min: 0.8}]' >run.log
env/bin/auditor verify out/report.json
echo "The ${1:-wheel} install works."
