"""Train an Ultralytics YOLO OBB model with a rotloss recipe from the command line.

    python examples/integrations/train_yolo.py model=yolo26n-obb.yaml data=ships/data.yaml epochs=100
    python examples/integrations/train_yolo.py resume=runs/obb/train/weights/last.pt

Ultralytics is licensed under the AGPL-3.0, which governs programs that use it, this one too when you run it.
"""

import argparse
import json

from ultralytics.cfg import parse_key_value_pair

from rotloss.integrations.ultralytics import Recipe, RotlossTrainer


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, argument_default=argparse.SUPPRESS
    )
    parser.add_argument("--loss", help=f"a rotloss loss without _loss (default: {Recipe().loss})")
    parser.add_argument("--options", type=json.loads, help="""the loss's options as JSON, such as '{"tau": 1}'""")
    parser.add_argument("--stock-assigner", dest="exact_assigner", action="store_false", help="keep ProbIoU there")
    parser.add_argument("--variance-floor", type=float, help=f"default: {Recipe().variance_floor}")
    parser.add_argument("--small-area", type=float, help=f"default: {Recipe().small_area}")
    parser.add_argument("settings", nargs="+", metavar="KEY=VALUE", help="Ultralytics' training settings")
    chosen = vars(parser.parse_intermixed_args())
    settings = dict(map(parse_key_value_pair, chosen.pop("settings")))
    if "resume" not in settings and not {"model", "data"} <= settings.keys():
        parser.error("give model= and data=, or resume=")
    try:
        chosen_recipe = Recipe(**chosen) if chosen else None
    except (ValueError, TypeError) as error:
        parser.error(str(error))

    class Trainer(RotlossTrainer):
        recipe = chosen_recipe

    Trainer(overrides=settings).train()


if __name__ == "__main__":
    main()
