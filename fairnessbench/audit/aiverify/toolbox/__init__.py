"""AI Verify's fairness metrics toolbox for classification: ten measures for each class and group."""

from fairnessbench.audit.aiverify.toolbox.measures import toolbox_measures
from fairnessbench.audit.aiverify.toolbox.schema import ToolboxArguments, ToolboxOutput

__all__ = ["ToolboxArguments", "ToolboxOutput", "toolbox_measures"]
