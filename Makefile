# docs/measuring.md describes the campaign. Run these with Mapo's virtual environment active.
PYTHON ?= python3
GPU ?= h100
BUNDLE ?= build/gpu-campaign

.PHONY: gpu-campaign gpu-campaign-load

# An earlier bundle is replaced, unless it holds results.
gpu-campaign:
	if [ -e "$(BUNDLE)/bundle.json" ] && [ ! -e "$(BUNDLE)/results.jsonl" ]; then rm -r "$(BUNDLE)"; fi
	$(PYTHON) benchmarks/gpu_campaign.py prepare "$(BUNDLE)" --gpu "$(GPU)"

gpu-campaign-load:
	$(PYTHON) benchmarks/gpu_campaign.py load "$(BUNDLE)"
