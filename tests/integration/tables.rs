//! Importing CSV, TSV and JSON tables by their column names.

use crate::support::{TestDirectory, score_path};

#[test]
fn common_columns_are_parsed_in_every_dialect() {
    let tables = [
        "width,height,x,y,x1,y1,x2,y2\n100,100,15.5,15,10,10,20,20\n100,100,50,50,10,10,20,20\n",
        "\u{feff}Clicks, March\r\n\r\nWidth;Height;Pred X;Pred \
         Y;Left;Top;Right;Bottom\r\n100;100;15,5;15;10;10;20;20\r\n;;;;;;;\r\n100;100;50;50;10;10;\
         20;20\r\n",
        "img_size\tresponse\tbbox_xywh\n100x100\tclick(15, 15)\t[10, 10, 10, 10]\n100x100\t(50, \
         50)\t[10, 10, 10, 10]\n",
        "id,width,height,x,y,x1,y1,x2,y2\n,-,-,-,-,-,-,-,-\n1,1\u{a0}000,100,15,15,10,10,20,20\n2,\
         100,100,50,50,10,10,20,20\nTotal,1100,200,65,65,20,20,40,40\n",
        "sep=|\nsize|prediction|truth_x|truth_y\n[100, 100]|(15, 15)|15|16\n[100, 100]|(50, \
         50)|15|16\n",
        r#"[
            {"resolution": [100, 100], "pred": [15, 15], "bbox_xyxy": [10, 10, 20, 20]},
            {"resolution": [100, 100], "pred": [50, 50], "bbox_xyxy": [10, 10, 20, 20]}
        ]"#,
    ];
    for table in tables {
        let directory = TestDirectory::new();
        directory.write("table", table);
        let counts = directory.run("score table --space pixels --json").json();
        assert_eq!(counts["steps"], 2, "{table}");
        assert_eq!(counts["hits"], 1, "{table}");
        assert_eq!(counts["misses"], 1, "{table}");
    }
}

#[test]
fn ambiguous_box_requires_the_box_form_flag() {
    let directory = TestDirectory::new();
    directory.write("t.csv", "size,point,bbox\n100x100,35 35,10 10 30 30\n");
    directory
        .run("score t.csv --space pixels")
        .assert_failure(2, "line 2: the box [10, 10, 30, 30] could be")
        .assert_failure(2, "--box-form");
    for (box_format, expected_hits) in [("xyxy", 0), ("xywh", 1)] {
        let arguments = format!("score t.csv --space pixels --json --box-form {box_format}");
        assert_eq!(directory.run(&arguments).json()["hits"], expected_hits, "{box_format}");
    }
}

#[test]
fn unambiguous_box_format_is_inferred_and_reported() {
    let directory = TestDirectory::new();
    let scored_run = score_path(
        directory.write("t.csv", "size,point,bbox,space\n100x100,65 65,60 60 10 10,pixels\n"),
    );
    assert_eq!(scored_run.counts().hits, 1);
    let message = &scored_run.run.diagnostics[0].message;
    assert!(message.contains("x, y, width, height"), "{message}");
}

#[test]
fn many_ordered_boxes_are_two_corners() {
    let directory = TestDirectory::new();
    let rows: String = (0..30).map(|x| format!("900x900,35 35,{x} 10 30 30\n")).collect();
    directory.write("t.csv", format!("size,point,bbox\n{rows}"));
    assert_eq!(directory.run("score t.csv --space pixels --json").json()["misses"], 30);
}

#[test]
fn unrecognized_table_error_lists_the_supported_columns() {
    let directory = TestDirectory::new();
    directory.write("t.csv", "colour,animal\nred,fox\n");
    directory
        .run("score t.csv")
        .assert_failure(2, "colour, animal")
        .assert_failure(2, "usual columns")
        .assert_failure(2, "one JSON object a line");
}

#[test]
fn ambiguous_decimal_separator_is_rejected() {
    let directory = TestDirectory::new();
    directory.write("t.csv", "width;height;x;y\n100;100;1,234;5\n");
    directory.run("score t.csv --space pixels").assert_failure(2, "could be 1234 or 1.234");
}
