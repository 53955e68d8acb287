"""AI Verify's fairness metrics toolbox for classification: ten measures for each class and group."""

from fairnessbench.audit.aiverify.toolbox.measures import ToolboxArguments, ToolboxOutput, toolbox_measures

__all__ = ["ToolboxArguments", "ToolboxOutput", "toolbox_measures"]
