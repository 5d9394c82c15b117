<?xml version="1.0" encoding="UTF-8"?>
<!-- Each generation's fields are added to a copy of this file. -->
<schema name="rowferry" version="1.6">
  <uniqueKey>id</uniqueKey>
  <field name="id" type="string" required="true"/>
  <field name="_version_" type="long" indexed="false" stored="false"/>
  <field name="_text_" type="text" stored="false" multiValued="true"/>
  <dynamicField name="*" type="text" multiValued="true"/>

  <fieldType name="string" class="solr.StrField" sortMissingLast="true" docValues="true"/>
  <fieldType name="stored" class="solr.StrField" indexed="false" docValues="false"/>
  <fieldType name="long" class="solr.LongPointField" docValues="true"/>
  <fieldType name="double" class="solr.DoublePointField" docValues="true"/>
  <fieldType name="boolean" class="solr.BoolField" sortMissingLast="true" docValues="true"/>
  <fieldType name="date" class="solr.DatePointField" docValues="true"/>
  <fieldType name="point" class="solr.LatLonPointSpatialField" docValues="true"/>
  <fieldType name="nest_path" class="solr.NestPathField"/>
  <fieldType name="text" class="solr.TextField" positionIncrementGap="100">
    <analyzer>
      <tokenizer class="solr.StandardTokenizerFactory"/>
      <filter class="solr.LowerCaseFilterFactory"/>
    </analyzer>
  </fieldType>
  <fieldType name="sortable" class="solr.SortableTextField" positionIncrementGap="100">
    <analyzer>
      <tokenizer class="solr.StandardTokenizerFactory"/>
      <filter class="solr.LowerCaseFilterFactory"/>
    </analyzer>
  </fieldType>
</schema>
